import { box, htmlNode, smallButton, textOrHide } from "../surface/dom.js";
import { SurfaceElement } from "../surface/element.js";
import { writeJson } from "../surface/values.js";
import { pageData } from "./server.js";

/** @typedef {{ language: string, files: Record<string, string> }} Source */

/** @type {{ title: string, surface: object, sources: Source[] }[]} */
const examples = pageData();

/** @param {[string, string]} file */
function fileNode([path, text]) {
  const code = htmlNode("pre", {}, text);
  const status = htmlNode("span", { class: "muted", role: "status" });
  const copy = smallButton("Copy", async () => {
    try {
      await navigator.clipboard.writeText(text);
      status.textContent = "Copied";
    } catch {
      getSelection()?.selectAllChildren(code);
      status.textContent = "Selected. Copy it with your keyboard.";
    }
  });
  copy.ariaLabel = `Copy ${path}`;
  return box("stack", box("inline spread", htmlNode("code", {}, path), box("inline", status, copy)), code);
}

/** @param {Source} source */
function sourceNode({ language, files }) {
  const summary = htmlNode("summary", {}, `Source in ${language}`);
  return htmlNode("details", {}, summary, box("stack", ...Object.entries(files).map(fileNode)));
}

for (const { title, surface, sources } of examples) {
  const element = new SurfaceElement();
  const sent = htmlNode("pre", { role: "status", hidden: "" });
  element.show(surface);
  element.addEventListener("action", (event) => {
    textOrHide(sent, writeJson(/** @type {CustomEvent} */ (event).detail, 2));
  });
  const parts = [htmlNode("h2", {}, title), element, sent, ...sources.map(sourceNode)];
  document.getElementById("gallery")?.append(htmlNode("section", { class: "stack" }, ...parts));
}
