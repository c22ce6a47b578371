import { htmlNode } from "./dom.js";
import { View } from "./view.js";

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

  /** @param {any} surface @param {import("./view.js").ShowOptions} [options] */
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

  /** @param {string} id @param {import("./loader.js").LoaderState} [state] */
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
