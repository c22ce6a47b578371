// The inputs that a person types into.
import { box, htmlNode, setAttributes } from "./dom.js";
import {
  compareNumerals,
  DECIMAL_MARK,
  exactNumber,
  inCommonUnit,
  isNumeral,
  parseJson,
  plainNumeral,
} from "./numbers.js";
import { asText, isBlank } from "./values.js";

/** @import {Control, Field, MakeControl} from "./field.js" */
/** @import {Part} from "./model.js" */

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

/** False only where the server would agree, and that is quick to find out. It checks the rest. @param {string} pattern @param {string} text */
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
  // Once the person moves on, a number is shown as it was understood.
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
