import { htmlNode, textOrHide } from "../surface/dom.js";
import { SurfaceElement } from "../surface/element.js";
import { writeJson } from "../surface/values.js";

/** @type {{ title: string, surface: object }[]} */
const examples = await (await fetch("/static/gallery.json")).json();

for (const { title, surface } of examples) {
  const element = new SurfaceElement();
  const sent = htmlNode("pre", { role: "status", hidden: "" });
  element.show(surface);
  element.addEventListener("action", (event) => {
    textOrHide(sent, writeJson(/** @type {CustomEvent} */ (event).detail, 2));
  });
  const source = htmlNode("pre", {}, JSON.stringify(surface, null, 2));
  const details = htmlNode("details", {}, htmlNode("summary", {}, "Source"), source);
  document
    .getElementById("gallery")
    ?.append(htmlNode("section", { class: "stack" }, htmlNode("h2", {}, title), element, sent, details));
}
