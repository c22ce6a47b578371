// Small pieces that the chat, the studio and the admin pages share.
import { box, htmlNode, svgNode } from "../surface/dom.js";

const ICONS = {
  add: "M8 3v10M3 8h10",
  chevron: "m6 4 4 4-4 4",
  delete: "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.6 9h6.8l.6-9",
  list: "M2.5 4h11M2.5 8h11M2.5 12h7",
  retry: "M13 8a5 5 0 1 1-1.6-3.7L13 6M13 2.5V6H9.5",
  send: "M8 13V3M3.5 7.5 8 3l4.5 4.5",
  stop: "M5 5h6v6H5zM6.5 6.5h3v3h-3zM8 7v2",
  tools: "m10.5 2.5-5 11",
};

/** @param {keyof typeof ICONS} name */
export const icon = (name) =>
  svgNode("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" }, svgNode("path", { d: ICONS[name] }));

/** @param {(Node | string)[]} content @param {(event: MouseEvent) => void} onclick */
export function button(content, onclick, attributes = {}) {
  const node = htmlNode("button", { type: "button", class: "button", ...attributes }, ...content);
  node.onclick = onclick;
  return node;
}

export const QUIET = { "data-variant": "ghost", "data-size": "sm" };

/** @param {keyof typeof ICONS} name @param {string} label @param {(event: MouseEvent) => void} onclick */
export const iconButton = (name, label, onclick, attributes = {}) =>
  button([icon(name)], onclick, {
    "data-variant": "ghost",
    "data-size": "icon",
    "aria-label": label,
    title: label,
    ...attributes,
  });

/** The server's messages mark names with backticks. @param {string} text */
export const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? htmlNode("code", {}, part) : part));

/** @param {string} text @param {string | false} [variant] */
export const alertNode = (text, variant) =>
  htmlNode("div", { class: "alert", "data-variant": variant }, ...withCode(text));

/** The first sentence or two of a tool's description, which is mostly written for a model. @param {string} text */
export const gist = (text) => text.split(/(?<=[\s\S]{25}\.)\s|\n\n/, 1)[0].replaceAll("`", "");

/** Asks before something that cannot be undone. @param {Element} parent @param {string} question @param {string} deed */
export function confirmed(parent, question, deed) {
  const dialog = htmlNode("dialog", { class: "card question", "aria-label": question });
  const yes = button([deed], () => dialog.close("yes"), { "data-variant": "destructive" });
  const no = button(["Cancel"], () => dialog.close());
  dialog.append(htmlNode("p", {}, question), box("buttons", no, yes));
  parent.append(dialog);
  dialog.showModal();
  return new Promise((answer) => {
    dialog.onclose = () => {
      dialog.remove();
      answer(!!dialog.returnValue);
    };
  });
}
