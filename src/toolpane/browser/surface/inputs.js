// The inputs that a person picks from, those that hold other inputs, and the button.
import { box, fill, htmlNode, setAttributes, smallButton, textOrHide } from "./dom.js";
import { Field } from "./field.js";
import { Part } from "./model.js";
import { parseJson } from "./numbers.js";
import { textAreaControl, textFieldControl } from "./typing.js";
import { asFlag, asList, asName, asNumber, asText, isBlank, isRecord, member } from "./values.js";

/** @import {MakeControl} from "./field.js" */
/** @import {Draw} from "./model.js" */

const MAX_INPUT_DEPTH = 16;

/** @param {Part} part @returns {{value: any, label: string}[]} */
const optionsOf = (part) =>
  asList(part.value("options"))
    .map((option) => (isRecord(option) ? option : { value: option }))
    .map(({ value, label }) => ({ value: value ?? label ?? null, label: asText(label ?? value) }));

/** `2` finds `"2"` if nothing is exact. @param {{value: any}[]} options @param {any} wanted */
function optionIndex(options, wanted) {
  const exact = options.findIndex(({ value }) => value === wanted);
  return exact < 0 ? options.findIndex(({ value }) => asText(value) === asText(wanted)) : exact;
}

/** A `configure` that calls `draw` when the options are other than before. @param {Part} part @param {() => unknown} draw @param {() => unknown} rest */
function onNewOptions(part, draw, rest) {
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
function dropdown(part, entries) {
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
function selectControl(part) {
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
function checkBoxControl(part) {
  const input = htmlNode("input", { type: "checkbox", role: part.spec.component === "Switch" && "switch" });
  return {
    input,
    read: () => input.checked,
    write: (value) => Object.assign(input, { checked: asFlag(value) }),
    arrange: (label, notes) => [box("check", input, label), ...notes],
  };
}

/** @type {MakeControl} */
function sliderControl(part, field) {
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

/** Whether a value has the shape that an input answers with. @param {Record<string, any>} spec @param {any} value @returns {boolean} */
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
