// Adds a passkey: the browser makes it, and the form then sends it.
import { textOrHide } from "../surface/dom.js";
import { createPasskey } from "./passkey.js";
import { request } from "./server.js";

const form = /** @type {HTMLFormElement} */ (document.getElementById("new-passkey"));
const problem = /** @type {HTMLElement} */ (document.getElementById("passkey-problem"));

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  textOrHide(problem, "");
  try {
    form.credential.value = await createPasskey(await request("/account/passkeys/options"));
    form.submit();
  } catch (/** @type {any} */ error) {
    textOrHide(problem, error.message);
  }
});
