// Small pieces that the chat, the studio and the admin pages share.
import { box, htmlNode, svgNode, withCode } from "../surface/dom.js";

const ICONS = {
  add: "M8 3v10M3 8h10",
  chevron: "m6 4 4 4-4 4",
  delete: "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.6 9h6.8l.6-9",
  list: "M2.5 4h11M2.5 8h11M2.5 12h7",
  rename: "m2.5 13.5.7-3 7.8-7.8 2.3 2.3-7.8 7.8zM9.5 4.2l2.3 2.3",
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

/** @param {string} text @param {string | false} [variant] */
export const alertNode = (text, variant) =>
  htmlNode("div", { class: "alert", "data-variant": variant }, ...withCode(text));

/** The sign-in page, set to come back here. */
export const signInPath = () => `/login?${new URLSearchParams({ next: location.pathname + location.search })}`;

/**
 * Says that the session has ended, with a link to sign in.
 * @param {string} href @param {boolean} inNewTab For a page that has input which a reload would lose.
 */
export function signInNode(href, inNewTab) {
  const link = htmlNode("a", { href, target: inNewTab && "_blank" }, "Sign in");
  const node = alertNode("Your session has ended. ", "error");
  node.append(link, inNewTab ? " in a new tab, then try again here." : " to go on.");
  return node;
}

/** The first sentence or two of a tool's description, which is mostly written for a model. @param {string} text */
export const gist = (text) => text.split(/(?<=[\s\S]{25}\.)\s|\n\n/, 1)[0].replaceAll("`", "");

/** Asks before something that cannot be undone. @param {Element} parent @param {string} question @param {string} deed */
export const confirmed = (parent, question, deed) =>
  dialogFor(parent, question, htmlNode("p", {}, question), { deed, variant: "destructive" });

/** Asks for a line of text. @param {Element} parent @param {string} label @param {string} deed @param {object} attributes */
export async function prompted(parent, label, deed, attributes) {
  const input = htmlNode("input", { class: "input", required: "", pattern: ".*\\S.*", ...attributes });
  const field = htmlNode("label", { class: "field" }, htmlNode("span", { class: "label" }, label), input);
  const answer = dialogFor(parent, deed, field, { deed, variant: "primary" });
  input.select();
  return (await answer) ? input.value : undefined;
}

/** @param {Element} parent @param {string} label @param {Node} content @param {{ deed: string, variant: string }} yes */
function dialogFor(parent, label, content, { deed, variant }) {
  const yes = htmlNode("button", { class: "button", "data-variant": variant, value: "yes" }, deed);
  const no = button(["Cancel"], () => dialog.close());
  const form = htmlNode("form", { method: "dialog" }, content, box("buttons", no, yes));
  const dialog = htmlNode("dialog", { class: "card question", "aria-label": label }, form);
  parent.append(dialog);
  dialog.showModal();
  return new Promise((answer) => {
    dialog.onclose = () => {
      dialog.remove();
      answer(!!dialog.returnValue);
    };
  });
}
