import {
  drawAlert,
  drawAvatar,
  drawBadge,
  drawCard,
  drawColumn,
  drawDivider,
  drawImage,
  drawList,
  drawLoader,
  drawModal,
  drawProgress,
  drawRow,
  drawTabs,
  drawText,
  drawUnknown,
} from "./display.js";
import { box, htmlNode } from "./dom.js";
import { CONTROLS, drawField } from "./fields.js";
import { drawButton } from "./inputs.js";
import { DataModel, drawingOrder, isBinding, Part, pointerKeys } from "./model.js";
import { drawChart, drawDataTable } from "./records.js";
import { asFlag, asList, asName, asText, isRecord, member } from "./values.js";

/** @import {Field} from "./fields.js" */
/** @import {Draw} from "./model.js" */

/** @typedef {{interactive?: boolean, dataModel?: any, imageHosts?: string[], chosen?: string | null}} ShowOptions */
/** @typedef {{name: string, sourceComponentId: string, dataModel: Record<string, any>}} ActionDetail */

const COMPONENTS = {
  Row: drawRow,
  Column: drawColumn,
  Card: drawCard,
  Tabs: drawTabs,
  Modal: drawModal,
  Text: drawText,
  Badge: drawBadge,
  Alert: drawAlert,
  Progress: drawProgress,
  Divider: drawDivider,
  Avatar: drawAvatar,
  Button: drawButton,
  DataTable: drawDataTable,
  List: drawList,
  Image: drawImage,
  Loader: drawLoader,
  Chart: drawChart,
};

// Deeper components follow their parent instead of going inside it: a very deep DOM crashes the tab.
const MAX_NESTING = 32;

/** One drawing of one surface. */
export class View {
  node = box("surface stack");
  /** @type {{field: Field, path?: string, update: () => void}[]} */
  fields = [];
  /** @type {{node: HTMLElement, update: () => void}[]} */
  buttons = [];
  /** @type {Map<string, (state: import("./display.js").LoaderState) => void>} */
  loaders = new Map();

  /** @param {any} surface @param {ShowOptions} options */
  constructor(surface, { interactive = true, dataModel, imageHosts, chosen }) {
    this.model = new DataModel(dataModel ?? surface?.data_model);
    this.waits = asFlag(surface?.wait_for_action);
    this.live = this.waits && interactive;
    this.imageHosts = asList(imageHosts);
    this.chosen = chosen;
    const parts = new Map(drawingOrder(surface?.components, this.model).map((place) => [place, new Part(place, this)]));
    if (!dataModel) for (const part of parts.values()) this.#writeDefault(part);
    /** @type {Map<unknown, (child: Part) => HTMLElement>} */
    const slots = new Map();
    for (const [place, part] of parts) {
      const home = slots.get(place.parent)?.(part) ?? this.node;
      const { node, slot } = this.#draw(part);
      home.append(node);
      slots.set(place, slot && place.depth < MAX_NESTING ? slot : () => home);
    }
    this.markErrors(surface?.errors);
  }

  /** @param {boolean} on */
  setInteractive(on) {
    this.live = this.waits && on;
    for (const { update } of [...this.fields, ...this.buttons]) this.#attempt(update);
  }

  /** Runs `update` now, and after each write to a path that `part` is bound to. @param {Part} part @param {() => void} update */
  follow(part, update) {
    const run = () => this.#attempt(update);
    for (const { path } of Object.values(part.spec).filter(isBinding)) this.model.watch(path, run);
    run();
  }

  /** @param {string} name @param {string} sourceComponentId @param {boolean} validate */
  press(name, sourceComponentId, validate) {
    const [invalid] = this.fields.flatMap(({ field }) => (validate ? field.check() : []));
    if (invalid) return invalid.focus();
    const detail = { name, sourceComponentId, dataModel: this.model.snapshot() };
    this.node.dispatchEvent(new CustomEvent("action", { bubbles: true, composed: true, detail }));
  }

  /** Puts each message at the field that its JSON Pointer leads to. Returns whether all have one. @param {any} errors */
  markErrors(errors) {
    const placed = Object.entries(isRecord(errors) ? errors : {}).map(([at, message]) => {
      const { field, path = "" } = this.fields.find(({ path }) => path && `${at}/`.startsWith(`${path}/`)) ?? {};
      const found = field?.find(pointerKeys(at.slice(path.length)));
      found?.complain(asText(message));
      return found;
    });
    return placed.length > 0 && placed.every(Boolean);
  }

  /** Moves the focus to the first field that is marked, or else to an error about the whole. */
  focusError() {
    /** @param {Field} field @returns {Field[]} */
    const marked = (field) =>
      field.control.input.ariaInvalid ? [field] : (field.control.fields?.().flatMap(marked) ?? []);
    const [first] = this.fields.flatMap(({ field }) => marked(field));
    const alert = /** @type {HTMLElement | null} */ (this.node.querySelector(".alert[role=alert]"));
    (first ?? (alert && Object.assign(alert, { tabIndex: -1 })))?.focus();
  }

  /** Disabled buttons count, so that Enter never presses Reject because Approve is off. @param {HTMLElement} input */
  pressDefault(input) {
    const visible = this.buttons.map(({ node }) => node).filter((node) => node.checkVisibility());
    const near = visible.filter((node) => node.closest("dialog") === input.closest("dialog"));
    const buttons = near.length ? near : visible;
    const primary = buttons.filter((node) => node.dataset.variant === "primary");
    const [only, other] = primary.length ? primary : buttons;
    if (!other) only?.click();
  }

  /** @param {Part} part */
  #writeDefault(part) {
    const binding = member(CONTROLS, asName(part.spec.component)) && part.binding;
    if (isBinding(binding) && binding.default != null) {
      this.model.set(binding.path, this.model.resolve(binding));
    }
  }

  /** @param {Part} part */
  #draw(part) {
    const kind = asName(part.spec.component);
    /** @type {Draw} */
    const draw = member(CONTROLS, kind)
      ? () => drawField(part, CONTROLS[kind])
      : (member(COMPONENTS, kind) ?? drawUnknown);
    const drawing = this.#attempt(() => draw(part)) ?? { node: box("note", "This part cannot be shown."), update() {} };
    const own = drawing.node.className;
    drawing.node.dataset.id = part.id;
    this.follow(part, () => {
      drawing.node.className = `${own} ${part.text("className")}`.trim();
      drawing.update();
    });
    return drawing;
  }

  /** One flawed component must not blank the rest. @template T @param {() => T} step */
  #attempt(step) {
    try {
      return step();
    } catch (error) {
      console.warn("A component could not be drawn:", error);
    }
  }
}

const STYLE_SHEETS = ["../theme.css", "controls.css", "surface.css", "utilities.css"];

/** `<toolpane-surface>` draws a surface, and fires `action` for a button and `edit` for any input but a password. */
export class SurfaceElement extends HTMLElement {
  /** For a host that cannot fetch: the text of all the style sheets, set before the first `show`. */
  static styles = "";

  #root = this.attachShadow({ mode: "open" });
  // Hidden until the styles are in.
  #frame = htmlNode("div", { hidden: "" });
  #interactive = true;
  /** @type {View | undefined} */
  #view;
  /** @type {Promise<void> | undefined} */
  #styled;

  /** @param {any} surface @param {ShowOptions} [options] */
  show(surface, options = {}) {
    this.#styled ??= this.#addStyles();
    this.#interactive = options.interactive ?? true;
    this.#view = new View(surface, options);
    this.#frame.replaceChildren(this.#view.node);
  }

  get interactive() {
    return this.#interactive;
  }

  set interactive(on) {
    this.#interactive = on;
    this.#view?.setInteractive(on);
  }

  /** @param {string} path @param {unknown} value */
  write(path, value) {
    this.#view?.model.set(path, value);
  }

  /** Shows the server's messages, by JSON Pointer, at their fields. Returns whether all have one. @param {unknown} errors */
  showErrors(errors) {
    const isPlaced = !!this.#view?.markErrors(errors);
    if (isPlaced) this.focusError();
    return isPlaced;
  }

  async focusError() {
    await this.#styled;
    this.#view?.focusError();
  }

  /** @param {string} id @param {import("./display.js").LoaderState} [state] */
  setLoader(id, state = {}) {
    this.#view?.loaders.get(id)?.(state);
  }

  async #addStyles() {
    this.#root.append(this.#frame);
    if (SurfaceElement.styles) {
      const sheet = new CSSStyleSheet();
      sheet.replaceSync(SurfaceElement.styles);
      this.#root.adoptedStyleSheets = [sheet];
    } else {
      await Promise.all(STYLE_SHEETS.map((path) => this.#link(path)));
    }
    this.#frame.hidden = false;
  }

  /** @param {string} path */
  #link(path) {
    const link = htmlNode("link", { rel: "stylesheet", href: new URL(path, import.meta.url) });
    this.#root.append(link);
    return new Promise((settle) => Object.assign(link, { onload: settle, onerror: settle }));
  }
}

if (!customElements.get("toolpane-surface")) customElements.define("toolpane-surface", SurfaceElement);
