// What the studio's forms share.
import { alertNode, signInNode, signInPath } from "../chat/parts.js";
import { NO_ANSWER } from "./server.js";

/** @param {string} id @returns {any} */
export const byId = (id) => document.getElementById(id);

/** @param {string} text */
export const lines = (text) => text.split("\n").flatMap((line) => line.trim() || []);

/** @type {WeakSet<Element>} */
const busy = new WeakSet();

/** Does one thing at a time for a form, and shows in it why that failed. @param {Element} form @param {() => Promise<unknown>} work */
export async function attempt(form, work) {
  const problem = /** @type {Element} */ ([...form.querySelectorAll("[role=alert]")].at(-1));
  if (busy.has(form)) return;
  busy.add(form);
  problem.replaceChildren();
  try {
    await work();
  } catch (/** @type {any} */ error) {
    const message = error instanceof TypeError ? NO_ANSWER : error.message;
    problem.append(error.status === 401 ? signInNode(signInPath(), true) : alertNode(message, "error"));
  }
  busy.delete(form);
}

/** @param {HTMLFormElement | null} form @param {() => Promise<unknown>} work */
export function onSubmit(form, work) {
  form?.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(form, work);
  });
}
