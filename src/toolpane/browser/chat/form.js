import { htmlNode } from "../surface/dom.js";
import { SurfaceElement } from "../surface/element.js";
import { button } from "./parts.js";

/**
 * The form for a tool's arguments. It stays, with what was typed, until `run` succeeds.
 * @param {string} title @param {{ surface: object, examples: object | null }} form
 * @param {{ run: (values: object) => Promise<boolean>, close: () => void }} deeds
 */
export function toolForm(title, { surface, examples }, { run, close }) {
  const element = new SurfaceElement();
  const node = htmlNode("section", { class: "tool-form", "aria-label": `Run ${title}` }, element);
  const focus = (/** @type {string} */ selector, preventScroll = false) =>
    /** @type {HTMLElement | null | undefined} */ (element.shadowRoot?.querySelector(selector))?.focus({
      preventScroll,
    });
  const showExample = () => {
    element.show(surface, { dataModel: structuredClone(examples ?? {}) });
    focus("[data-variant=primary]");
  };
  if (examples) node.prepend(button(["Fill in an example"], showExample, { "data-size": "sm" }));
  element.show(surface);
  let isRunning = false;
  element.addEventListener("action", async (event) => {
    const { sourceComponentId, dataModel } = /** @type {CustomEvent} */ (event).detail;
    if (isRunning) return;
    isRunning = true;
    if (sourceComponentId === "cancel" || (await run(dataModel))) close();
    isRunning = false;
  });
  node.onkeydown = (event) => void (event.key === "Escape" && close());
  // A surface is hidden until its styles are in, and cannot take the focus before that.
  const drawn = new ResizeObserver(() => {
    if (!element.offsetHeight) return;
    drawn.disconnect();
    focus("input, select, textarea, button", true);
  });
  drawn.observe(element);
  return node;
}
