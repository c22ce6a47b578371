/** @typedef {(Node | string)[]} Content */

/** `false` and `undefined` remove an attribute. @template {Element} T @param {T} node @param {object} attributes */
export function setAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  return node;
}

/** @template {keyof HTMLElementTagNameMap} T @param {T} name @param {Content} content */
export function htmlNode(name, attributes = {}, ...content) {
  const node = setAttributes(document.createElement(name), attributes);
  node.append(...content);
  return node;
}

/** @param {string} name @param {Content} content */
export function svgNode(name, attributes = {}, ...content) {
  const node = setAttributes(document.createElementNS("http://www.w3.org/2000/svg", name), attributes);
  node.append(...content);
  return node;
}

/** @param {string} name @param {Content} content */
export const box = (name, ...content) => htmlNode("div", { class: name }, ...content);

/** Like `replaceChildren`, for more nodes than a call takes. @template {Element} T @param {T} node @param {Content} content */
export function fill(node, content) {
  node.replaceChildren();
  for (const child of content) node.append(child);
  return node;
}

/** @param {HTMLElement} node @param {string} text */
export function textOrHide(node, text) {
  node.textContent = text;
  node.hidden = !text;
}

/** The server's messages mark names with backticks. @param {string} text */
export const withCode = (text) =>
  text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? htmlNode("code", {}, part) : part));

/** @param {string} label @param {() => void} onclick */
export function smallButton(label, onclick, attributes = {}) {
  const node = htmlNode("button", { type: "button", class: "button", "data-size": "sm", ...attributes }, label);
  node.onclick = onclick;
  return node;
}

let lastId = 0;
export const freshId = () => `n${++lastId}`;
