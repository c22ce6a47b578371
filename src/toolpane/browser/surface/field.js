import { box, freshId, htmlNode, setAttributes, textOrHide } from "./dom.js";
import { isBinding } from "./model.js";
import { asFlag, isBlank } from "./values.js";

/** @import {Drawing, Part} from "./model.js" */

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
    const label = part.text("label") || (this.isGroup ? this.name : "");
    textOrHide(this.#label, label);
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
