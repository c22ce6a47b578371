import { box, fill, freshId, htmlNode, setAttributes, textOrHide } from "./dom.js";
import { isBinding } from "./model.js";
import { asFlag, asList, asName, asNumber, asText, isBlank, isRecord } from "./values.js";

/** @import {Draw, Drawing, Part} from "./model.js" */

/**
 * @typedef {object} Control
 * @property {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} input
 * @property {() => any} read
 * @property {(value: any) => void} write
 * @property {() => unknown} [configure] Applies the other props. Returns `true` if that may have lost the value.
 * @property {(label: HTMLElement) => HTMLElement[]} [arrange]
 */

/** The props that may hold each input's value. @type {Record<string, string[]>} */
export const VALUE_PROPS = {
  TextField: ["value", "text"],
  TextArea: ["value", "text"],
  Select: ["value"],
  Slider: ["value"],
  CheckBox: ["checked", "value"],
  Switch: ["checked", "value"],
};

const FIELD_TYPES = /^(email|password|number|tel|url|search|date|time|datetime-local)$/;

/** A labelled control, kept in step with the data model. @param {Part} part @param {Control} control @returns {Drawing} */
function drawField(part, { input, read, write, configure, arrange = (label) => [label, input] }) {
  const names = VALUE_PROPS[part.spec.component];
  const binding = part.given(...names);
  const { model } = part.view;
  input.id = freshId();
  const label = htmlNode("label", { class: "label", for: input.id });
  const problem = htmlNode("div", { class: "problem", id: `${input.id}p`, role: "alert", hidden: "" });
  /** @type {any} */
  let value = binding;
  let drawn = false;
  let touched = false;

  function complaint() {
    if (input.disabled) return "";
    if (input.validity.badInput || (touched && !input.validity.valid)) return input.validationMessage;
    if (!part.flag("required")) return "";
    if (input.type === "checkbox") return asFlag(value) ? "" : "Check this to continue.";
    return isBlank(value) || isBlank(input.value) ? "This field is required." : "";
  }
  function check() {
    const text = complaint();
    textOrHide(problem, text);
    setAttributes(input, { "aria-invalid": !!text && "true", "aria-describedby": !!text && problem.id });
    return !text;
  }
  function update() {
    const name = part.text("label");
    const required = part.flag("required");
    textOrHide(label, name);
    label.classList.toggle("required", required);
    input.disabled = part.disabled;
    setAttributes(input, {
      "aria-label": !name && (part.text("placeholder") || part.id),
      "aria-required": required && input.type !== "range" && "true",
    });
    const reset = configure?.() === true;
    // A default does not refill an input that the person emptied.
    const next = !isBinding(binding) ? value : model.get(binding.path) === null ? null : model.resolve(binding);
    // Writing back what was just typed would move the caret, and turn "7." into "7".
    if (!drawn || reset || next !== value) write(next);
    value = next;
    drawn = true;
    if (!problem.hidden) check();
  }

  input.oninput = () => {
    value = read();
    touched = true;
    if (isBinding(binding)) {
      model.set(binding.path, value);
      // A bound type may be a password on show.
      if (input.type !== "password" && !isBinding(part.spec.type)) {
        input.dispatchEvent(new CustomEvent("edit", { composed: true, detail: { path: binding.path, value } }));
      }
    }
    if (!problem.hidden) check();
  };
  part.view.fields.push({ input, check, update });
  return { node: box("field", ...arrange(label), problem), update };
}

/** @type {Draw} */
export function drawTextField(part) {
  const input = htmlNode("input", { class: "input" });
  input.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    part.view.pressDefault(input);
  };
  return drawField(part, {
    input,
    read: () => (input.type === "number" ? (asNumber(input.value) ?? null) : input.value),
    write: (value) => Object.assign(input, { value: asText(value) }),
    configure() {
      const type = part.text("type").toLowerCase();
      setAttributes(input, { min: part.number("min"), max: part.number("max"), step: part.number("step") || "any" });
      setAttributes(input, { type: FIELD_TYPES.test(type) ? type : "text", placeholder: part.text("placeholder") });
    },
  });
}

/** @param {string} text */
function jsonFault(text) {
  try {
    JSON.parse(text.trim() || "0");
    return "";
  } catch (error) {
    return `This must be JSON. ${/** @type {Error} */ (error).message}`;
  }
}

/** @type {Draw} */
export function drawTextArea(part) {
  const input = htmlNode("textarea", { class: "input" });
  return drawField(part, {
    input,
    read() {
      input.setCustomValidity(part.text("format") === "json" ? jsonFault(input.value) : "");
      return input.value;
    },
    write: (value) => Object.assign(input, { value: asText(value) }).setCustomValidity(""),
    configure: () => setAttributes(input, { rows: part.number("rows") ?? 3, placeholder: part.text("placeholder") }),
  });
}

/** @type {Draw} */
export function drawSelect(part) {
  const input = htmlNode("select", { class: "input" });
  const prompt = htmlNode("option", { value: "" });
  /** @type {any[]} */
  let values = [];
  /** @type {any} */
  let listed = input;
  return drawField(part, {
    input,
    read: () => (input.selectedIndex ? values[input.selectedIndex - 1] : ""),
    write(value) {
      const exact = values.indexOf(value);
      input.selectedIndex = 1 + (exact < 0 ? values.map(asText).indexOf(asText(value)) : exact);
    },
    configure() {
      prompt.textContent = part.text("placeholder") || "Select…";
      prompt.disabled = part.flag("required");
      if (listed === part.value("options")) return false;
      listed = part.value("options");
      const options = asList(listed).map((option) => (isRecord(option) ? option : { value: option }));
      values = options.map(({ value }) => value ?? null);
      const nodes = options.map(({ label }, at) => new Option(asText(label ?? values[at]), asText(values[at])));
      fill(input, [prompt, ...nodes]);
      return true;
    },
  });
}

/** @type {Draw} */
export function drawCheckBox(part) {
  const input = htmlNode("input", { type: "checkbox", role: part.spec.component === "Switch" && "switch" });
  return drawField(part, {
    input,
    read: () => input.checked,
    write: (value) => Object.assign(input, { checked: asFlag(value) }),
    arrange: (label) => [box("check", input, label)],
  });
}

/** @type {Draw} */
export function drawSlider(part) {
  const input = htmlNode("input", { type: "range" });
  const figure = htmlNode("span", { "aria-hidden": "true" });
  // An empty slider rests at its minimum, where a click or Home moves nothing and so fires no input event.
  const choose = () => input.dispatchEvent(new Event("input"));
  input.onclick = choose;
  input.onkeydown = ({ key }) => void (/^(Arrow|Home|Page)/.test(key) && choose());
  return drawField(part, {
    input,
    read() {
      figure.textContent = input.value;
      return input.valueAsNumber;
    },
    write(value) {
      input.value = `${asNumber(value) ?? input.min}`;
      figure.textContent = `${asNumber(value) ?? "–"}`;
    },
    configure() {
      const [min, max, step] = [part.number("min") ?? 0, part.number("max") ?? 100, part.number("step") ?? 1];
      setAttributes(input, { min, max, step });
      return true;
    },
    arrange: (label) => [label, box("slider", input, figure)],
  });
}

/** @type {Draw} */
export function drawButton(part) {
  const node = htmlNode("button", { type: "button", class: "button" });
  const { action } = part.spec;
  const name = asName(isRecord(action) ? action.name : action);
  node.onclick = () => part.view.press(name, part.id, part.flag("validate", true));
  if (part.id === part.view.chosen) node.ariaPressed = "true";
  function update() {
    node.textContent = part.text("label") || name || part.id;
    node.disabled = part.disabled || !name;
    Object.assign(node.dataset, { variant: part.text("variant") || "outline", size: part.text("size") });
  }
  part.view.buttons.push({ node, update });
  return { node, update };
}
