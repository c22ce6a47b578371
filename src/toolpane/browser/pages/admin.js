// Sends the admin pages' forms without leaving the page, and then shows what the server holds.
// A form with `data-instant` has no button: its one control saves itself.
import { confirmed } from "../chat/parts.js";
import { htmlNode, withCode } from "../surface/dom.js";
import { patch } from "./admin-patch.js";
import { NO_ANSWER } from "./server.js";

/** @typedef {{ form: HTMLFormElement, url: string, sent: FormData, withheld?: boolean }} Change */

const AS_JSON = { accept: "application/json" };

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {HTMLFormElement} form */
const isInstant = (form) => "instant" in form.dataset;

// Changes reach the server in the order in which they were made.
let queue = Promise.resolve();
/** @type {Change[]} */
const waiting = [];
let fading = 0;

/** @param {string} text */
function announce(text) {
  part("status").textContent = text;
  clearTimeout(fading);
  fading = setTimeout(() => part("status").replaceChildren(), 2500);
}

/** Puts a switch or a list back to what the server has. Typed text stays, to be corrected. @param {HTMLFormElement} form */
function revert(form) {
  if (isInstant(form) && !form.querySelector("input.input")) form.reset();
}

/** @param {HTMLFormElement} form @param {(Node | string)[]} message */
function complain(form, message) {
  revert(form);
  announce("");
  form.querySelector(".problem")?.remove();
  const problem = htmlNode("p", { class: "problem", role: "alert" }, ...message);
  // Someone else may have removed the form's row.
  if (form.isConnected) form.append(problem);
  else part("content").prepend(problem);
  problem.scrollIntoView({ block: "nearest" });
}

/** Returns whether the response was a page of the admin's. @param {Response} response @param {string} kept */
async function show(response, kept) {
  const content = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("content");
  if (content) patch(part("content"), content, kept);
  return !!content;
}

/** Shows what others have changed. Forms keep their keys, so that trying again after a lost reply is a repeat. */
const catchUp = () =>
  fetch(location.href, { headers: AS_JSON })
    .then((response) => show(response, ".problem, #news, [name=form-key]"))
    .catch(() => false);

/** @param {Response} response @param {HTMLFormElement} form */
async function showOutcome(response, form) {
  const address = new URL(response.url);
  if (response.redirected && address.pathname !== location.pathname) return location.assign(address);
  const [section, done] = [form.closest("section"), isInstant(form) ? "Saved" : form.dataset.done];
  // A redirect drops the search and the page number.
  const isPartial = response.redirected && location.search && !address.search;
  const fresh = isPartial ? await fetch(location.href) : response;
  if (!(await show(fresh, isInstant(form) ? "form .problem, #news" : "form .problem"))) return location.reload();
  if (!waiting.slice(1).some((each) => each.form === form)) form.reset();
  if (part("news") && !isInstant(form)) part("news").focus();
  else if (document.activeElement === document.body) {
    const near = section?.isConnected ? section : part("content");
    near.tabIndex = -1;
    near.focus({ preventScroll: true });
  }
  if (done && waiting.length === 1) announce(done);
}

/** Returns what to tell the person if the change was not made. @param {Change} change */
async function send({ form, url, sent }) {
  const body = form.enctype === "multipart/form-data" ? sent : new URLSearchParams(/** @type {any} */ (sent));
  const response = await fetch(url, { method: "POST", body, headers: AS_JSON });
  if (response.ok) return void (await showOutcome(response, form));
  if (response.status !== 401) return withCode((await response.json()).error);
  // In another tab, so that what was typed in this one stays.
  const href = `/login?${new URLSearchParams({ next: location.pathname + location.search })}`;
  const link = htmlNode("a", { href, target: "_blank" }, "Sign in");
  return ["Your session has ended, so nothing was changed. ", link, ", and then try again here."];
}

async function sendNext() {
  const [change] = waiting;
  change.form.querySelector(".problem")?.remove();
  const problem = change.withheld
    ? ["This was not sent, since the change before it failed."]
    : await send(change).catch(() => [NO_ANSWER]);
  if (problem) {
    await catchUp();
    // A tool must not be exposed without the approver that was chosen just before.
    for (const later of waiting) later.withheld = true;
    complain(change.form, problem);
  }
  waiting.shift();
}

document.addEventListener("submit", async (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (form.method !== "post") return;
  event.preventDefault();
  const change = { form, url: form.action, sent: new FormData(form, event.submitter) };
  // A control that is flipped back and forth sends the same values twice, and means both.
  if (isInstant(form)) change.sent.delete("form-key");
  // Enter in a field fires both `change` and `submit`.
  const last = waiting.findLast((each) => each.form === form);
  if (last && (!isInstant(form) || String([...last.sent]) === String([...change.sent]))) return;
  const [question, deed] = [form.dataset.confirm, event.submitter?.textContent ?? "Confirm"];
  if (question && !(await confirmed(document.body, question, deed))) return revert(form);
  announce("");
  waiting.push(change);
  queue = queue.then(sendNext);
});

// A closed list changes with each key, so what is reached that way is saved on Enter, or on leaving the list.
let isKeyDown = false;
/** @type {HTMLFormElement | null} */
let browsed = null;

function saveBrowsed() {
  if (browsed?.querySelector("option:checked:not([selected])")) browsed.requestSubmit();
  browsed = null;
}

document.addEventListener("change", (event) => {
  const { form, localName } = /** @type {HTMLInputElement} */ (event.target);
  if (!form || !isInstant(form)) return;
  browsed = localName === "select" && isKeyDown ? form : null;
  if (!browsed) form.requestSubmit();
});
document.addEventListener("keydown", (event) => {
  const target = /** @type {HTMLTextAreaElement} */ (event.target);
  isKeyDown = event.key !== "Enter";
  if (event.key === "Escape") browsed?.reset();
  if (event.key !== "Enter" || event.isComposing) return;
  if (browsed || target.matches("textarea.masked")) event.preventDefault();
  if (target.matches("textarea.masked")) target.form?.requestSubmit();
  saveBrowsed();
});
for (const type of ["keyup", "pointerdown"])
  document.addEventListener(type, () => {
    isKeyDown = false;
  });
document.addEventListener("focusout", saveBrowsed);

addEventListener("beforeunload", (event) => {
  if (waiting.length > 1) event.preventDefault();
});
addEventListener("focus", () => {
  queue = queue.then(catchUp).then();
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
