// One request, on its own page or in the inbox: its surface, and the stages and facts beside it.
import { AskElement } from "../ask/element.js";
import { htmlNode } from "../surface/dom.js";
import { post, request } from "./server.js";

/** @typedef {{ title: string, html: string, view: import("../ask/element.js").AskView }} Shown */

/** @param {string} id @param {AbortSignal} [signal] @returns {Promise<Shown>} */
export const readRequest = (id, signal) => request(`/asks/${id}/details`, { signal });

/** The server's own template, in which users' text is already escaped. @param {string} html */
export const parsed = (html) => Object.assign(document.createElement("template"), { innerHTML: html }).content;

/**
 * Brings the request that the server has drawn in `frame` to life.
 * @param {HTMLElement} frame @param {Shown["view"]} view @param {import("../ask/element.js").AskChannel} channel
 */
export function mountRequest(frame, view, channel) {
  const article = /** @type {HTMLElement} */ (frame.querySelector(".request"));
  const element = new AskElement(channel, view.id, view);
  article.querySelector(".request-body")?.append(element);
  let latest = 0;
  async function refresh() {
    const turn = ++latest;
    // The surface says so if the server is out of reach, and its next change comes here again.
    const fresh = await readRequest(view.id).catch(() => undefined);
    const facts = fresh && parsed(fresh.html).querySelector(".request-facts");
    if (facts && turn === latest) article.querySelector(".request-facts")?.replaceWith(facts);
  }
  element.addEventListener("askchange", ({ target }) => target === element && element.isConnected && refresh());
  article.addEventListener("click", async ({ target }) => {
    const button = /** @type {Element} */ (target).closest("[data-dismiss]");
    if (!button) return;
    try {
      await post(`/asks/${view.id}/dismiss`);
      article.querySelector("h1")?.focus();
      await refresh();
    } catch (/** @type {any} */ error) {
      button.after(htmlNode("p", { class: "problem", role: "alert" }, error.message));
    }
  });
}
