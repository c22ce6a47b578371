// What surrounds every input, and the inputs that hold others.
import { box, fill, freshId, htmlNode, setAttributes, smallButton, textOrHide } from "./dom.js";
import {
  checkBoxControl,
  dropdown,
  onNewOptions,
  optionIndex,
  optionsOf,
  selectControl,
  sliderControl,
  textAreaControl,
  textFieldControl,
} from "./inputs.js";
import { isBinding, Part } from "./model.js";
import { asFlag, asList, asName, asText, isBlank, isRecord, member, parseJson } from "./values.js";

/** @import {Drawing} from "./model.js" */

/**
 * What sets one kind of input apart.
 * @typedef {object} Control
 * @property {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement | HTMLFieldSetElement} input
 * @property {() => any} read
 * @property {(value: any) => unknown} write
 * @property {() => unknown} [configure] Applies the other props. Returns `true` if that may have lost the value.
 * @property {(label: HTMLElement, notes: HTMLElement[]) => HTMLElement[]} [arrange]
 * @property {() => string | false | undefined} [fault] What is wrong with the value, besides being missing.
 * @property {() => boolean} [isEmpty]
 * @property {() => Field[]} [fields] Those inside it.
 * @property {(keys: string[]) => Field | undefined} [find] The one inside it at a path.
 */
/** @typedef {(part: Part, field: Field) => Control} MakeControl */

/** A control with its label, its description and what is wrong with it. */
export class Field {
  /** @type {any} */
  value;
  /** Some rules hold only for what the person entered, and not for what the author gave. */
  touched = false;
  /** The label of an input that has none of its own, such as a row of a list. */
  name = "";
  #id = freshId();
  #note = htmlNode("div", { class: "note", id: `${this.#id}n` });
  #problem = htmlNode("div", { class: "problem", id: `${this.#id}p`, role: "alert", hidden: "" });
  #label;
  #changed;

  /** @param {Part} part @param {MakeControl} makeControl @param {() => void} changed */
  constructor(part, makeControl, changed) {
    this.part = part;
    this.#changed = changed;
    this.control = makeControl(part, this);
    const { input, arrange } = this.control;
    const notes = [this.#note, this.#problem];
    this.isGroup = input.type === "fieldset";
    input.id = this.#id;
    this.#label = htmlNode(this.isGroup ? "legend" : "label", { class: "label", for: !this.isGroup && input.id });
    if (this.isGroup) input.prepend(this.#label, ...notes);
    this.node = box(
      "field",
      ...(this.isGroup ? [input] : (arrange?.(this.#label, notes) ?? [this.#label, input, ...notes])),
    );
    this.node.oninput = (event) => {
      // A field inside this one has told it already.
      if (/** @type {Element} */ (event.target).closest(".field") === this.node) this.edit();
    };
  }

  /** Takes what the person has entered. */
  edit() {
    this.value = this.control.read();
    this.touched = true;
    this.#changed();
    if (!this.#problem.hidden) this.complain(this.#complaint());
  }

  /** @param {any} value */
  write(value) {
    this.value = value;
    this.control.write(value);
    if (!this.#problem.hidden) this.complain(this.#complaint());
  }

  /** Applies the props. */
  configure() {
    const { part, control } = this;
    const required = part.flag("required");
    const label = part.text("label");
    textOrHide(this.#label, label || (this.isGroup ? this.name : ""));
    textOrHide(this.#note, part.text("description"));
    this.#label.classList.toggle("required", required && part.spec.component !== "FieldGroup");
    control.input.disabled = part.disabled;
    setAttributes(control.input, {
      "aria-label": !label && (this.name || part.text("placeholder") || part.id),
      "aria-required": required && !this.isGroup && control.input.type !== "range" && "true",
      "aria-describedby": `${this.#note.id} ${this.#problem.id}`,
    });
    if (control.configure?.() === true) control.write(this.value);
    for (const field of control.fields?.() ?? []) field.configure();
  }

  /** Marks what is wrong here and inside, and returns the fields at fault. @returns {Field[]} */
  check() {
    const inside = this.control.fields?.().flatMap((field) => field.check()) ?? [];
    const text = inside.length && !this.isGroup ? "" : this.#complaint();
    this.complain(text);
    return text ? [this, ...inside] : inside;
  }

  /** @param {string} text */
  complain(text) {
    textOrHide(this.#problem, text);
    setAttributes(this.control.input, { "aria-invalid": !!text && "true" });
  }

  /** @param {string[]} keys @returns {Field} */
  find(keys) {
    return this.control.find?.(keys) ?? this;
  }

  /** Opens the tab or dialog that holds it, and brings it and its message into view. */
  focus() {
    this.node.dispatchEvent(new Event("reveal", { bubbles: true }));
    /** @type {HTMLElement | null} */ (
      this.node.querySelector(":is(input, select, textarea, button):not([hidden])")
    )?.focus();
    this.#problem.scrollIntoView({ block: "nearest" });
  }

  #complaint() {
    const { input, fault, isEmpty = () => isBlank(this.value) } = this.control;
    if (input.matches(":disabled")) return "";
    const text = fault?.();
    if (text || !this.part.flag("required")) return text || "";
    if (input.type === "checkbox") return asFlag(this.value) ? "" : "Check this to continue.";
    return isEmpty() ? "This field is required." : "";
  }
}

/** Whether it or an input inside it may hold a password. A bound type may be one on show. @param {any} spec @returns {boolean} */
const isSecret = (spec) =>
  isBinding(spec?.type) ||
  /^password$/i.test(typeof spec?.type === "string" ? spec.type : "") ||
  /"password"|writeOnly/.test(asText(spec?.schema)) ||
  [spec?.item, spec?.fields, spec?.inputs].flat().some((inner) => inner && isSecret(inner));

/** A field that is kept in step with the data model. @param {Part} part @param {MakeControl} makeControl @returns {Drawing} */
export function drawField(part, makeControl) {
  const { binding, view } = part;
  const path = isBinding(binding) ? binding.path : undefined;
  const field = new Field(part, makeControl, () => {
    if (path === undefined) return;
    view.model.set(path, field.value);
    const detail = { path, value: field.value };
    if (!isSecret(part.spec)) field.node.dispatchEvent(new CustomEvent("edit", { composed: true, detail }));
  });
  let drawn = false;
  function update() {
    field.configure();
    const own = drawn ? field.value : binding;
    // A default does not refill an input that the person emptied.
    const next = path === undefined ? own : view.model.get(path) === null ? null : view.model.resolve(binding);
    // Writing back what was just typed would move the caret, and turn "7." into "7".
    if (!drawn || next !== field.value) field.write(next);
    drawn = true;
  }
  view.fields.push({ field, path, update });
  return { node: field.node, update };
}

const MAX_INPUT_DEPTH = 16;

/** The inputs that a prop of `part` lists. @param {Part} part @param {any} specs @returns {Record<string, any>[]} */
const innerSpecs = (part, specs) =>
  part.depth < MAX_INPUT_DEPTH ? asList(specs).filter((spec) => member(CONTROLS, asName(spec?.component))) : [];

/** @param {Field} parent @param {Record<string, any>} spec @param {any} value */
function innerField(parent, spec, value, name = "") {
  const { view, id, depth } = parent.part;
  const part = new Part({ spec: { ...spec, disabled: false }, id }, view, depth + 1);
  const field = new Field(part, CONTROLS[spec.component], () => parent.edit());
  Object.assign(field, { name, touched: true }).configure();
  field.write(value);
  // A group's fields have starting values of their own.
  if (spec.component === "FieldGroup") field.value = field.control.read();
  return field;
}

/** What both kinds of list have: a count to keep to, and a way back to no list at all. @param {Field} field */
function listParts(field) {
  const { part } = field;
  const state = htmlNode("span", { class: "note" });
  const unset = () => {
    field.write(null);
    field.edit();
    field.focus();
  };
  const clear = smallButton("Unset", unset, { "data-variant": "ghost" });
  /** @param {any[] | null} list */
  function show(list) {
    clear.hidden = !list || !part.flag("nullable");
    clear.ariaLabel = `Unset ${part.text("label") || field.name}`;
    textOrHide(state, !part.flag("nullable") || list?.length ? "" : list ? "An empty list" : "Not set");
    return list;
  }
  function fault() {
    const [count, least, most] = [field.value?.length, part.number("minItems"), part.number("maxItems")];
    return count < (least ?? 0)
      ? `This needs at least ${least}.`
      : count > (most ?? count) && `This takes at most ${most}.`;
  }
  return { tools: [clear, state], show, rules: { fault, isEmpty: () => !asList(field.value).length } };
}

/** @type {MakeControl} */
function multiSelectControl(part, field) {
  const choices = box("choices");
  const { tools, show, rules } = listParts(field);
  /** @type {HTMLInputElement[]} */
  let boxes = [];
  function draw() {
    const options = optionsOf(part);
    boxes = options.map(() => htmlNode("input", { type: "checkbox" }));
    fill(
      choices,
      options.map(({ label }, at) => htmlNode("label", { class: "check" }, boxes[at], label)),
    );
  }
  return {
    ...rules,
    input: htmlNode("fieldset", {}, choices, box("tools", ...tools)),
    configure: onNewOptions(part, draw, () => {}),
    read() {
      const chosen = optionsOf(part).flatMap(({ value }, at) => (boxes[at].checked ? [value] : []));
      return show(chosen.length || field.value ? chosen : null);
    },
    write(value) {
      const options = optionsOf(part);
      const chosen = new Set(show(Array.isArray(value) ? value : null)?.map((each) => optionIndex(options, each)));
      for (const [at, each] of boxes.entries()) each.checked = chosen.has(at);
    },
  };
}

/** @type {MakeControl} */
function fieldListControl(part, field) {
  const [item] = innerSpecs(part, [part.spec.item]);
  const { tools, show, rules } = listParts(field);
  const body = box("rows");
  const title = () => part.text("label") || field.name || "Item";
  /** @type {{inner: Field, remove: HTMLElement}[] | null} */
  let rows = null;

  /** @param {any} value */
  function newRow(value) {
    const remove = smallButton(
      "Remove",
      () => {
        rows = rows?.filter((each) => each !== row) ?? null;
        remove.parentElement?.remove();
        settle();
        add.focus();
      },
      { "data-variant": "ghost" },
    );
    const row = { inner: innerField(field, item, value), remove };
    body.append(box("item", row.inner.node, remove));
    return row;
  }
  function number() {
    add.ariaLabel = `Add to ${title()}`;
    add.hidden = !item || (rows?.length ?? 0) >= (part.number("maxItems") ?? Infinity);
    for (const [at, { inner, remove }] of rows?.entries() ?? []) {
      inner.name = `${title()} ${at + 1}`;
      remove.ariaLabel = `Remove ${inner.name}`;
      inner.configure();
    }
  }
  function settle() {
    number();
    field.edit();
  }
  const add = smallButton("Add", () => {
    const row = newRow(item.value);
    rows = [...(rows ?? []), row];
    settle();
    row.inner.focus();
  });
  return {
    ...rules,
    input: htmlNode("fieldset", {}, body, box("tools", add, ...tools)),
    read: () => show(rows?.map(({ inner }) => inner.value ?? null) ?? null),
    write(value) {
      body.replaceChildren();
      rows = show(item && Array.isArray(value) ? value : null)?.map(newRow) ?? null;
      number();
    },
    fields: () => rows?.map(({ inner }) => inner) ?? [],
    find: ([at, ...rest]) => rows?.[+at]?.inner.find(rest),
  };
}

/** @type {MakeControl} */
function fieldGroupControl(part, field) {
  const specs = innerSpecs(part, part.spec.fields);
  const body = box("group");
  /** @type {Map<string, Field> | null} */
  let inner = null;
  const toggle = smallButton("", () => {
    field.write(inner ? null : {});
    field.edit();
    if (inner) field.focus();
  });
  return {
    input: htmlNode("fieldset", {}, body, box("tools", toggle)),
    read: () =>
      inner &&
      Object.fromEntries([...inner].flatMap(([key, { value }]) => (value === undefined ? [] : [[key, value]]))),
    write(value) {
      /** @param {Record<string, any>} spec @returns {[string, Field]} */
      const draw = (spec) => {
        const given = member(value, asName(spec.key));
        return [asName(spec.key), innerField(field, spec, given === undefined ? spec.value : given)];
      };
      inner = isRecord(value) || part.flag("required") ? new Map(specs.map(draw)) : null;
      fill(
        body,
        [...(inner?.values() ?? [])].map(({ node }) => node),
      );
      toggle.hidden = part.flag("required");
      toggle.textContent = inner ? "Remove" : "Add";
      toggle.ariaLabel = `${toggle.textContent} ${part.text("label") || field.name}`;
    },
    isEmpty: () => false,
    fields: () => [...(inner?.values() ?? [])],
    find: ([key, ...rest]) => inner?.get(key)?.find(rest),
  };
}

/** @param {Record<string, any>} spec @param {any} value @returns {boolean} */
function hasShapeOf(spec, value) {
  const { component, type, format, options, fields, item } = spec;
  if (component === "Select") return asList(options).some((option) => (option?.value ?? option) === value);
  if (component === "MultiSelect" || component === "FieldList") {
    const each = item ?? { ...spec, component: "Select" };
    return Array.isArray(value) && value.every((row) => row === null || hasShapeOf(each, row));
  }
  if (component === "FieldGroup") {
    /** @param {[string, any]} entry */
    const isKnown = ([key, each]) =>
      asList(fields).some((inner) => inner?.key === key && (isBlank(each) || hasShapeOf(inner, each)));
    return isRecord(value) && Object.entries(value).every(isKnown);
  }
  if (component === "OneOf" || format === "json") return true;
  if (type === "number" || component === "Slider") return typeof value === "number" || typeof value === "bigint";
  if (/^(date|time)/.test(asText(type))) return /^\d/.test(value) && /:/.test(value) === (type !== "date");
  return typeof value === (component.startsWith("Text") ? "string" : "boolean");
}

/** @type {MakeControl} */
function oneOfControl(part, field) {
  const specs = innerSpecs(part, part.spec.inputs);
  const kinds = specs.map(({ label }, at) => ({ label: asText(label) || `Kind ${at + 1}` }));
  const { input, configure } = dropdown(part, () => [...optionsOf(part), ...kinds]);
  const body = box("rows");
  const chosen = () => specs[input.selectedIndex - 1 - optionsOf(part).length];
  /** @type {Field[]} */
  let inner = [];
  /** @param {any} value */
  function draw(value) {
    const name = `${part.text("label") || field.name}: ${input.selectedOptions[0]?.text}`;
    inner = chosen() ? [innerField(field, { ...chosen(), label: "" }, value, name)] : [];
    fill(
      body,
      inner.map(({ node }) => node),
    );
  }
  input.oninput = () => draw(chosen()?.value);
  return {
    input,
    configure,
    read() {
      const value = inner.length ? inner[0].value : optionsOf(part)[input.selectedIndex - 1]?.value;
      try {
        // Sent as text, JSON could not be told from what another of the inputs holds.
        return chosen()?.format === "json" && typeof value === "string" ? parseJson(value) : (value ?? "");
      } catch {
        return "";
      }
    },
    write(value) {
      const options = optionsOf(part);
      const option = options.findIndex((each) => each.value === value);
      const kind = isBlank(value)
        ? -1
        : Math.max(
            0,
            specs.findIndex((spec) => hasShapeOf(spec, value)),
          );
      input.selectedIndex = 1 + (option >= 0 || kind < 0 ? option : options.length + kind);
      draw(value);
    },
    arrange: (label, notes) => [label, input, body, ...notes],
    fields: () => inner,
    find: (keys) => inner[0]?.find(keys),
  };
}

/** @type {Record<string, MakeControl>} */
export const CONTROLS = {
  TextField: textFieldControl,
  TextArea: textAreaControl,
  Select: selectControl,
  CheckBox: checkBoxControl,
  Switch: checkBoxControl,
  Slider: sliderControl,
  MultiSelect: multiSelectControl,
  FieldList: fieldListControl,
  FieldGroup: fieldGroupControl,
  OneOf: oneOfControl,
};
