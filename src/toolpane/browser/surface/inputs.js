// The inputs that hold one value, and the button.
import { box, fill, htmlNode, setAttributes } from "./dom.js";
import {
  asFlag,
  asList,
  asName,
  asNumber,
  asText,
  compareNumerals,
  DECIMAL_MARK,
  exactNumber,
  inCommonUnit,
  isBlank,
  isNumeral,
  isRecord,
  parseJson,
  plainNumeral,
} from "./values.js";

/** @import {Control, MakeControl} from "./fields.js" */
/** @import {Draw, Part} from "./model.js" */

// A browser's own number and email inputs change what was typed, so those are text inputs.
const NATIVE_TYPES = /^(password|tel|url|search|date|time|datetime-local)$/;
/** @type {[string, string, number[]][]} Each limit, its words, and the comparisons that break it. */
const LIMITS = [
  ["exclusiveMin", "more than", [-1, 0]],
  ["exclusiveMax", "less than", [0, 1]],
  ["min", "at least", [-1]],
  ["max", "at most", [1]],
];

/** @param {any} value */
const localNumeral = (value) => asText(value).replace(".", isNumeral(value) ? DECIMAL_MARK : ".");

/** What the text may mean: `12,50` has one reading, and `1,250` has two where a comma groups digits. @param {string} text */
function readingsOf(text) {
  const marks = text.includes(DECIMAL_MARK) && plainNumeral(text, DECIMAL_MARK) ? [DECIMAL_MARK] : [".", ","];
  return [...new Set(marks.flatMap((mark) => plainNumeral(text, mark) ?? []))];
}

/** @param {Part} part @param {string} text @param {boolean} touched */
function numberFault(part, text, touched) {
  const [number, other] = readingsOf(text);
  if (!number) return touched && "Enter a number.";
  if (other) return `Write ${localNumeral(number)} or ${localNumeral(other)}: this could mean either.`;
  /** @param {string} name */
  const limit = (name) => (isNumeral(part.text(name)) ? part.text(name) : "");
  for (const [name, words, broken] of LIMITS.slice(0, touched ? 4 : 2)) {
    if (limit(name) && broken.includes(Math.sign(compareNumerals(number, limit(name)))))
      return `This must be ${words} ${localNumeral(limit(name))}.`;
  }
  if (!touched || !(+limit("step") > 0)) return;
  const [value, from, step] = inCommonUnit(number, limit("min") || 0, limit("step"));
  const rest = (value - from) % step;
  // A step such as a third is itself rounded.
  const slack = +limit("step") % 1 ? step / 10_000_000n : 0n;
  if (rest <= slack || step - rest <= slack) return;
  return limit("step") === "1" && !(+limit("min") % 1)
    ? "Enter a whole number."
    : `This goes in steps of ${localNumeral(limit("step"))}${from ? ` from ${localNumeral(limit("min"))}` : ""}.`;
}

/** False only where the server would agree. @param {string} pattern @param {string} text */
function mayMatch(pattern, text) {
  const bare = pattern.replace(/\\[^1-9kp]|\[(?:\\.|[^\]\\[&~])*\]/gi, "x").replaceAll("(?:", "(");
  if (/[^ -~]/.test(text) || /\(\?|\)[*+{]|[[\\]/.test(bare) || pattern.includes("--")) return true;
  const choices = (bare.match(/[*+|?]|,\d*\}/g) ?? []).map((each) => (/[|?]/.test(each) ? 2 : text.length + 1));
  try {
    return choices.reduce((a, b) => a * b, text.length) > 1e7 || new RegExp(pattern, "u").test(text);
  } catch {
    return true;
  }
}

/** @param {Part} part @param {string} text */
function textFault(part, text) {
  const [{ length }, least, most] = [[...text], part.number("minLength"), part.number("maxLength")];
  if (!length) return;
  if (length < (least ?? 0)) return `This must be at least ${least} characters.`;
  if (length > (most ?? length)) return `This must be at most ${most} characters, and has ${length}.`;
  const example = part.text("example") && ` For example: ${part.text("example")}`;
  return !mayMatch(part.text("pattern"), text) && `This is not in the right format.${example}`;
}

/** @param {Part} part @param {HTMLElement} input */
function submitOnEnter(part, input) {
  input.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    part.view.pressDefault(input);
  };
}

/** A date and time with an offset from UTC. @type {MakeControl} */
function momentControl(part) {
  const input = htmlNode("input", { class: "input", type: "datetime-local", step: "any" });
  const zone = htmlNode("select", { class: "input zone", "aria-label": "Time zone" });
  submitOnEnter(part, input);
  function localOffset() {
    const minutes = -Math.round(new Date(input.value).getTimezoneOffset());
    return `${minutes < 0 ? "-" : "+"}${new Date(Math.abs(minutes) * 60_000).toISOString().slice(11, 16)}`;
  }
  return {
    input,
    read: () => input.value && input.value.padEnd(19, ":00") + (zone.value || localOffset()),
    write(value) {
      const [, time = "", offset = ""] =
        /^(.{16}(?::\d\d(?:\.\d{1,3})?)?)\d*(Z|[-+]\d\d:\d\d)?$/.exec(asText(value)) ?? [];
      const others = [...new Set(["Z", offset || "Z"])].map((each) => new Option(`UTC${each.replace("Z", "")}`, each));
      zone.replaceChildren(
        new Option(`Local time (${Intl.DateTimeFormat().resolvedOptions().timeZone})`, ""),
        ...others,
      );
      [input.value, zone.value] = [time, offset];
    },
    configure: () => Object.assign(zone, { disabled: input.disabled }),
    fault: () => input.validity.badInput && input.validationMessage,
    arrange: (label, notes) => [label, box("moment", input, zone), ...notes],
  };
}

/** @type {MakeControl} */
export function textFieldControl(part, field) {
  const type = () => part.text("type").toLowerCase();
  if (type() === "datetime") return momentControl(part, field);
  /** @type {HTMLInputElement | HTMLTextAreaElement} */
  let input = htmlNode("input", { class: "input" });

  /** An `<input>` would turn line breaks into spaces, so a `<textarea>` takes its place. @param {string} text */
  function makeRoomFor(text) {
    if (input.type === "textarea" || !/[\r\n]/.test(text) || /^(number|email|url|tel|date|time)/.test(type())) return;
    const attributes = Object.fromEntries([...input.attributes].map(({ name, value }) => [name, value]));
    const area = htmlNode("textarea", { ...attributes, rows: 4 });
    area.value = input.value;
    area.setSelectionRange(input.selectionStart, input.selectionEnd);
    input.replaceWith(area);
    control.input = input = area;
    return true;
  }
  /** @param {Event} event @param {string} text */
  function insert(event, text) {
    // A cell copied from a spreadsheet ends in a line break.
    if (!makeRoomFor(text.trimEnd())) return;
    event.preventDefault();
    input.focus();
    input.setRangeText(text, input.selectionStart ?? 0, input.selectionEnd ?? 0, "end");
    field.edit();
  }
  input.onpaste = (event) => insert(event, event.clipboardData?.getData("text") ?? "");
  input.ondrop = (event) => insert(event, event.dataTransfer?.getData("text") ?? "");
  input.onbeforeinput = (event) => insert(event, event.data ?? "");
  // A number is shown as it was understood.
  input.onchange = () => {
    const [number, other] = type() === "number" ? readingsOf(input.value) : [];
    if (number && !other) input.value = localNumeral(number);
  };
  submitOnEnter(part, input);

  /** @type {Control} */
  const control = {
    input,
    read() {
      if (type() !== "number") return type() === "email" ? input.value.trim() : input.value;
      const [number, other] = readingsOf(input.value);
      return number && !other ? exactNumber(number) : null;
    },
    write(value) {
      makeRoomFor(asText(value));
      input.value = type() === "number" ? localNumeral(value) : asText(value);
      // A time input takes three decimals.
      if (/time/.test(type())) input.value = asText(value).replace(/(\.\d{3})\d+/, "$1");
    },
    configure() {
      // A phone's decimal pad has no minus.
      const isDecimal = type() === "number" && (part.number("min") ?? -1) >= 0;
      setAttributes(input, {
        type: NATIVE_TYPES.test(type()) ? type() : "text",
        inputmode: isDecimal ? "decimal" : type() === "email" && "email",
        spellcheck: /email|number|password/.test(type()) && "false",
        step: "any",
        placeholder: part.text("placeholder"),
      });
    },
    fault() {
      if (input.validity.badInput || (field.touched && !input.validity.valid)) return input.validationMessage;
      if (type() === "number") return !isBlank(input.value) && numberFault(part, input.value, field.touched);
      const isAmiss = type() === "email" && field.touched && !/^([^@\s]+@[^@\s]+)?$/.test(field.value);
      return isAmiss ? "Enter an email address, such as name@example.com." : textFault(part, asText(field.value));
    },
    isEmpty: () => isBlank(input.value),
  };
  return control;
}

/** @type {MakeControl} */
export function textAreaControl(part, field) {
  const input = htmlNode("textarea", { class: "input" });
  return {
    input,
    read: () => input.value,
    write: (value) => Object.assign(input, { value: asText(value) }),
    configure: () => setAttributes(input, { rows: part.number("rows") ?? 3, placeholder: part.text("placeholder") }),
    fault() {
      if (part.text("format") !== "json") return textFault(part, asText(field.value));
      try {
        if (field.touched) parseJson(input.value.trim() || "0");
      } catch (/** @type {any} */ error) {
        return `This must be JSON. ${error.message}`;
      }
    },
  };
}

/** @param {Part} part @returns {{value: any, label: string}[]} */
export const optionsOf = (part) =>
  asList(part.value("options"))
    .map((option) => (isRecord(option) ? option : { value: option }))
    .map(({ value, label }) => ({ value: value ?? label ?? null, label: asText(label ?? value) }));

/** `2` finds `"2"` if nothing is exact. @param {{value: any}[]} options @param {any} wanted */
export function optionIndex(options, wanted) {
  const exact = options.findIndex(({ value }) => value === wanted);
  return exact < 0 ? options.findIndex(({ value }) => asText(value) === asText(wanted)) : exact;
}

/** Calls `draw` when the options change. @param {Part} part @param {() => unknown} draw @param {() => unknown} rest */
export function onNewOptions(part, draw, rest) {
  /** @type {any} */
  let listed = part;
  return () => {
    rest();
    if (listed === part.value("options")) return false;
    listed = part.value("options");
    draw();
    return true;
  };
}

/** @param {Part} part @param {() => {value?: any, label: string}[]} entries */
export function dropdown(part, entries) {
  const input = htmlNode("select", { class: "input" });
  const prompt = htmlNode("option", { value: "" });
  const configure = onNewOptions(
    part,
    () => fill(input, [prompt, ...entries().map(({ label, value = label }) => new Option(label, asText(value)))]),
    () => Object.assign(prompt, { text: part.text("placeholder") || "Select…", disabled: part.flag("required") }),
  );
  return { input, configure };
}

/** @type {MakeControl} */
export function selectControl(part) {
  const { input, configure } = dropdown(part, () => optionsOf(part));
  return {
    input,
    configure,
    read: () => (input.selectedIndex ? optionsOf(part)[input.selectedIndex - 1].value : ""),
    write: (value) => Object.assign(input, { selectedIndex: 1 + optionIndex(optionsOf(part), value) }),
    isEmpty: () => isBlank(input.value),
  };
}

/** @type {MakeControl} */
export function checkBoxControl(part) {
  const input = htmlNode("input", { type: "checkbox", role: part.spec.component === "Switch" && "switch" });
  return {
    input,
    read: () => input.checked,
    write: (value) => Object.assign(input, { checked: asFlag(value) }),
    arrange: (label, notes) => [box("check", input, label), ...notes],
  };
}

/** @type {MakeControl} */
export function sliderControl(part, field) {
  const input = htmlNode("input", { type: "range" });
  const figure = htmlNode("span", { "aria-hidden": "true" });
  // An empty slider rests at its minimum, where a click or Home moves nothing and so fires no input event.
  input.onclick = () => field.edit();
  input.onkeydown = ({ key }) => void (/^(Arrow|Home|Page)/.test(key) && field.edit());
  return {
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
    arrange: (label, notes) => [label, box("slider", input, figure), ...notes],
  };
}

/** @type {Draw} */
export function drawButton(part) {
  const node = htmlNode("button", { type: "button", class: "button" });
  const { action } = part.spec;
  const name = asName(isRecord(action) ? action.name : action);
  // The second half of a double click would run a tool again, or answer whatever has taken the button's place.
  node.onclick = ({ detail }) => detail < 2 && part.view.press(name, part.id, part.flag("validate", true));
  if (part.id === part.view.chosen) node.ariaPressed = "true";
  function update() {
    node.textContent = part.text("label") || name || part.id;
    node.disabled = part.disabled || !name;
    Object.assign(node.dataset, { variant: part.text("variant") || "outline", size: part.text("size") });
  }
  part.view.buttons.push({ node, update });
  return { node, update };
}
