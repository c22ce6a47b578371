import { box, fill, htmlNode, setAttributes, textOrHide } from "./dom.js";
import { asList, asText, isRecord, member } from "./values.js";

/** @import {Draw} from "./model.js" */

/** @type {Draw} */
export function drawText(part) {
  const node = box("text");
  function update() {
    const text = part.text("content", "text");
    const variant = part.text("variant");
    const heading = variant === "heading" && text !== "";
    node.textContent = text;
    setAttributes(node, { role: heading && "heading", "aria-level": heading && 2 });
    Object.assign(node.dataset, { variant, weight: part.text("weight") });
  }
  return { node, update };
}

/** @type {Draw} */
export function drawBadge(part) {
  const node = htmlNode("span", { class: "badge" });
  function update() {
    textOrHide(node, part.text("label", "text"));
    node.dataset.variant = part.text("variant");
  }
  return { node, update };
}

/** @type {Draw} */
export function drawAlert(part) {
  const title = htmlNode("strong");
  const message = box("text");
  const node = box("alert", title, message);
  function update() {
    const variant = part.text("variant");
    textOrHide(title, part.text("title"));
    message.textContent = part.text("message", "content");
    node.dataset.variant = variant;
    node.role = variant === "error" || variant === "destructive" ? "alert" : "status";
  }
  return { node, update };
}

/** @type {Draw} */
export function drawProgress(part) {
  const node = htmlNode("progress", { "aria-label": "Progress" });
  const update = () => setAttributes(node, { max: part.number("max") ?? 100, value: part.number("value") ?? 0 });
  return { node, update };
}

/** @type {Draw} */
export function drawDivider(part) {
  const node = htmlNode("hr");
  function update() {
    node.ariaOrientation = part.text("orientation") === "vertical" ? "vertical" : "horizontal";
  }
  return { node, update };
}

/** @type {Draw} */
export function drawList(part) {
  const node = box("list");
  function update() {
    const variant = part.text("variant");
    const labels = asList(part.value("items")).map((item) =>
      asText(isRecord(item) ? (member(item, "label") ?? member(item, "id") ?? item) : item),
    );
    const list = htmlNode(variant === "number" ? "ol" : "ul", { "data-variant": variant });
    node.replaceChildren(
      fill(
        list,
        labels.map((label) => htmlNode("li", {}, label)),
      ),
    );
  }
  return { node, update };
}

/** @type {Draw} */
export function drawUnknown(part) {
  const text = box("text");
  const node = box("unknown stack", box("note", `Unknown component: ${asText(part.spec.component)}`), text);
  const update = () => textOrHide(text, part.text("content", "text", "label", "title", "message"));
  return { node, update, slot: () => node };
}
