import { box, freshId, htmlNode, setAttributes, smallButton, textOrHide } from "./dom.js";
import { asList, asName, asText, isRecord, member } from "./values.js";

/** @import {Draw} from "./model.js" */

const ALIGNMENTS = { start: "start", center: "center", end: "end", stretch: "stretch" };
const JUSTIFICATIONS = { ...ALIGNMENTS, between: "space-between", around: "space-around" };

/** Variables rather than inline styles, so that `className` wins. @param {string} name @param {string} align @returns {Draw} */
const drawFlex = (name, align) => (part) => {
  const node = box(name);
  const update = () => {
    node.style.setProperty("--gap", `${(part.number("gap") ?? 2) * 4}px`);
    node.style.setProperty("--align", member(ALIGNMENTS, part.text("align")) ?? align);
    node.style.setProperty("--justify", member(JUSTIFICATIONS, part.text("justify")) ?? "start");
  };
  return { node, update, slot: () => node };
};

export const drawRow = drawFlex("row", "center");
export const drawColumn = drawFlex("column", "stretch");

/** @type {Draw} */
export function drawCard(part) {
  const title = htmlNode("h2");
  const node = box("card stack", title);
  const update = () => {
    textOrHide(title, part.text("title"));
    node.dataset.variant = part.text("variant");
  };
  return { node, update, slot: () => node };
}

/** @type {Draw} */
export function drawTabs(part) {
  const list = htmlNode("div", { role: "tablist" });
  const node = box("stack", list);
  /** @type {{id: string, button: HTMLElement, panel: HTMLElement}[]} */
  const tabs = [];
  let current = 0;
  let initial = part.text("defaultValue");

  /** @param {number} index @param {boolean} on */
  function mark(index, on) {
    setAttributes(tabs[index].button, { "aria-selected": `${on}`, tabindex: on ? 0 : -1 });
    tabs[index].panel.hidden = !on;
  }
  /** @param {number} index */
  function select(index) {
    mark(current, false);
    mark(index, true);
    current = index;
  }
  /** @param {string} id */
  function add(id) {
    const key = freshId();
    const button = htmlNode("button", { type: "button", role: "tab", id: key, "aria-controls": `${key}p` });
    const panel = box("stack");
    setAttributes(panel, { role: "tabpanel", id: `${key}p`, "aria-labelledby": key, tabindex: 0 });
    const index = tabs.push({ id, button, panel }) - 1;
    button.onclick = () => select(index);
    panel.addEventListener("reveal", () => select(index));
    list.append(button);
    node.append(panel);
    mark(index, !index);
    if (id && id === initial) select(index);
    return tabs[index];
  }

  list.onkeydown = (event) => {
    const target = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: -1 }[event.key];
    if (target === undefined) return;
    event.preventDefault();
    select((target + tabs.length) % tabs.length);
    tabs[current].button.focus();
  };
  const declared = new Map();
  for (const tab of asList(part.value("tabs")).filter(isRecord)) {
    const { button, panel } = add(asName(tab.id));
    button.append(asText(part.view.model.resolve(tab.label)) || asName(tab.id) || `Tab ${tabs.length}`);
    declared.set(tab, panel);
  }
  return {
    node,
    update() {
      const wanted = part.text("defaultValue");
      const index = tabs.findIndex(({ id }) => id === wanted);
      if (wanted !== initial && index >= 0) select(index);
      initial = wanted;
    },
    slot(child) {
      if (declared.has(child.tab)) return declared.get(child.tab);
      const { button, panel } = add(child.id);
      part.view.follow(child, () => button.replaceChildren(child.text("title", "label") || child.id));
      return panel;
    },
  };
}

/** A dialog in the flow of the surface, since a modal one would cover the host's page. @type {Draw} */
export function drawModal(part) {
  const title = htmlNode("h2");
  const closer = smallButton("×", () => toggle(false, opener), { "aria-label": "Close", "data-variant": "ghost" });
  const opener = smallButton("", () => toggle(true, closer), { "aria-haspopup": "dialog" });
  const dialog = htmlNode("dialog", { class: "card stack", "data-variant": "elevated" }, closer, title);
  /** @type {boolean | undefined} */
  let wanted;

  /** @param {boolean} open @param {HTMLElement} [focus] */
  function toggle(open, focus) {
    dialog.open = open;
    opener.hidden = open;
    focus?.focus();
  }
  dialog.addEventListener("reveal", () => toggle(true));
  dialog.onkeydown = (event) => {
    if (event.key !== "Escape") return;
    event.stopPropagation();
    toggle(false, opener);
  };
  function update() {
    const name = part.text("title");
    textOrHide(title, name);
    dialog.ariaLabel = name || "Dialog";
    opener.textContent = `Open ${name ? `“${name}”` : "dialog"}`;
    const open = part.flag("open", true);
    if (open !== wanted) toggle(open);
    wanted = open;
  }
  return { node: box("modal", opener, dialog), update, slot: () => dialog };
}
