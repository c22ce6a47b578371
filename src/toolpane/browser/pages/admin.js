// Sends the admin pages' forms without leaving the page, so that a refusal loses nothing that was typed.
import { confirmed, withCode } from "../chat/parts.js";
import { htmlNode } from "../surface/dom.js";

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

// Changes reach the server in the order in which they were made.
let queue = Promise.resolve();
/** @type {WeakSet<HTMLFormElement>} */
const sending = new WeakSet();
let fading = 0;

/** @param {string} text */
function announce(text) {
  part("status").textContent = text;
  clearTimeout(fading);
  fading = setTimeout(() => part("status").replaceChildren(), 2500);
}

/** Puts a switch or a list back to what the server has. Typed text stays, to be corrected. @param {HTMLFormElement} form */
function revert(form) {
  if (!form.querySelector("input.input")) form.reset();
}

/** Makes what was sent the state that `revert` returns to. @param {HTMLFormElement} form @param {FormData} sent */
function keep(form, sent) {
  for (const input of form.querySelectorAll("input"))
    if (input.type === "checkbox") input.defaultChecked = sent.has(input.name);
  for (const select of form.querySelectorAll("select"))
    for (const option of select.options) option.defaultSelected = option.value === sent.get(select.name);
}

/** @param {Response} response @param {HTMLFormElement} form */
async function showPage(response, form) {
  if (response.redirected && new URL(response.url).pathname !== location.pathname) return location.assign(response.url);
  // A redirect drops the search and the page number.
  const fresh = response.redirected && location.search ? await fetch(location.href) : response;
  const content = new DOMParser().parseFromString(await fresh.text(), "text/html").getElementById("content");
  if (!content) return location.reload();
  const [focused, section] = [document.activeElement?.id, form.closest("section")?.id];
  part("content").replaceWith(content);
  const near = document.getElementById(focused || section || "content") ?? content;
  if (near.matches("section")) near.tabIndex = -1;
  if (part("news")) part("news").focus();
  else near.focus({ preventScroll: true });
  if (form.dataset.done) announce(form.dataset.done);
}

/** @param {HTMLFormElement} form @param {FormData} sent */
async function send(form, sent) {
  const instant = "instant" in form.dataset;
  form.querySelector(".problem")?.remove();
  try {
    const response = await fetch(form.action, {
      method: "POST",
      body: form.enctype === "multipart/form-data" ? sent : new URLSearchParams(/** @type {any} */ (sent)),
      headers: { accept: "application/json" },
      redirect: instant ? "manual" : "follow",
    }).catch(() => Promise.reject(new Error("The server did not answer. Reload to see whether the change was made.")));
    if (response.status >= 400)
      throw new Error((await response.json().catch(() => ({}))).error ?? `The server answered ${response.status}.`);
    if (!instant) return await showPage(response, form);
    keep(form, sent);
    announce("Saved");
  } catch (/** @type {any} */ error) {
    if (instant) revert(form);
    form.append(htmlNode("p", { class: "problem", role: "alert" }, ...withCode(error.message)));
  } finally {
    sending.delete(form);
  }
}

document.addEventListener("submit", async (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (form.method !== "post") return;
  event.preventDefault();
  if (sending.has(form) && !("instant" in form.dataset)) return;
  const [question, deed] = [form.dataset.confirm, event.submitter?.textContent ?? "Confirm"];
  if (question && !(await confirmed(document.body, question, deed))) return revert(form);
  const sent = new FormData(form, event.submitter);
  sending.add(form);
  queue = queue.then(() => send(form, sent));
});

document.addEventListener("change", (event) => {
  const { form, localName } = /** @type {HTMLInputElement} */ (event.target);
  // A list changes with each arrow key, so it has a button.
  if (form && "instant" in form.dataset && localName !== "select") form.requestSubmit();
});

document.addEventListener("click", async (event) => {
  const text = /** @type {Element} */ (event.target).closest("[data-copy]")?.previousElementSibling;
  if (!text) return;
  try {
    await navigator.clipboard.writeText(text.textContent ?? "");
    announce("Copied");
  } catch {
    // Browsers give the clipboard only to pages on HTTPS or loopback.
    getSelection()?.selectAllChildren(text);
    announce("Selected. Copy it with your keyboard.");
  }
});
