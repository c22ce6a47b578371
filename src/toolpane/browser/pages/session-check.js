// Sends a form only while the session lasts. Otherwise the page stays, with what was typed in it.
import { signInNode, signInPath } from "../chat/parts.js";
import { setAttributes } from "../surface/dom.js";

const ended = setAttributes(signInNode(signInPath(), true), { role: "alert" });
/** @type {"idle" | "checking" | "sending"} */
let step = "idle";

document.addEventListener("submit", async (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (step === "sending" || event.defaultPrevented || !form.matches("[method=post][action^='/account']")) return;
  event.preventDefault();
  if (step === "checking") return;
  step = "checking";
  ended.remove();
  const response = await fetch("/account", { method: "HEAD" }).catch(() => null);
  step = "sending";
  if (response?.status === 401) {
    form.after(ended);
    ended.scrollIntoView({ block: "nearest" });
  } else form.requestSubmit(event.submitter);
  step = "idle";
});
