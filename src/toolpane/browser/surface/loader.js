import { box, htmlNode, setAttributes } from "./dom.js";
import { asNumber, asText, clamp } from "./values.js";

/** @import {Draw} from "./model.js" */
/** @typedef {{progress?: number | null, message?: string | null, elapsed?: number | null, done?: boolean, stopped?: boolean, error?: string}} LoaderState */

/** It only shows: the server keeps the clock, polls and fires the action. @type {Draw} */
export function drawLoader(part) {
  const level = box("level");
  const gauge = htmlNode("div", { role: "progressbar", "aria-label": "Progress" }, level);
  const message = htmlNode("div", { role: "status" });
  const node = box("loader", gauge, message);
  const timeout = part.text("poll") ? 0 : (part.number("timeout") ?? 0);
  const clock = timeout > 0 && level.animate({ width: ["0%", "100%"] }, { duration: timeout * 1000, fill: "both" });
  /** @type {LoaderState} */
  const state = {};

  function update() {
    const given = asNumber(state.progress);
    const progress = given === undefined ? undefined : clamp(given, 0, 100);
    const style = ["progress", "image"].find((style) => style === part.text("style")) ?? "spinner";
    Object.assign(node.dataset, { style, aspect: part.text("aspect") });
    node.classList.toggle("done", !!state.done);
    level.classList.toggle("endless", !clock && progress === undefined);
    level.style.width = progress === undefined ? "" : `${progress}%`;
    setAttributes(gauge, { "aria-valuenow": progress });
    message.classList.toggle("problem", !!state.error);
    if (state.error) message.textContent = `This did not finish. ${asText(state.error)}`;
    else if (state.stopped) message.textContent = "No longer waiting.";
    else message.textContent = asText(state.message) || (state.done ? "Finished" : part.text("message") || "Working…");
  }
  part.view.loaders.set(part.id, (change) => {
    Object.assign(state, Object.fromEntries(Object.entries(change).filter(([, value]) => value != null)));
    if (clock) {
      const elapsed = asNumber(change.elapsed);
      if (elapsed !== undefined) clock.currentTime = elapsed * 1000;
      if (state.progress !== undefined) clock.cancel();
      else if (state.done) clock.pause();
    }
    update();
  });
  return { node, update };
}
