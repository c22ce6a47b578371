import { AskElement, Draft, isOpen, resultNode } from "../ask/element.js";
import { htmlNode, textOrHide } from "../surface/dom.js";
import { SurfaceElement } from "../surface/element.js";
import { pointerKeys } from "../surface/model.js";
import { isRecord, member, writeJson } from "../surface/values.js";
import { keepFresh, pageChannel, pageData, post } from "./server.js";

// A tool that changes its own code, or whose subprocess writes beside it, would reload and run for ever.
const ECHO_MILLISECONDS = 2000;
const MAX_ECHOES = 4;

const { app, tool, form, fields, schema, examples, revision, readOnly, needsArguments } = pageData();
// A save reloads the page, so the tab keeps what was typed, by name. No password is ever part of that.
const typed = new Draft(`workbench ${app} ${tool} arguments`);
// Beside it: the `schema` and `defaults` that it was typed under, `hasRun`, the open `ask`, and the count of `echoes`.
const memory = new Draft(`workbench ${app} ${tool}`);
const formElement = new SurfaceElement();
let lastRun = 0;
let previewedAt = Number.NEGATIVE_INFINITY;

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} path @param {unknown} value */
const remember = (path, value) => memory.keep({ path, value });

/** @param {string} text */
const showNothing = (text) => byId("shown").replaceChildren(htmlNode("p", { class: "empty" }, text));

/** @param {string} name @param {object} values */
const call = (name, values, preview = false) =>
  post("/workbench/call", { app, tool: name, values, preview }).catch((error) => {
    const isUnknown = error instanceof TypeError && !readOnly;
    const text = isUnknown ? "No reply came from the server. The tool may have run all the same." : error.message;
    return { shown: { text, isError: true }, errors: error.errors };
  });

/** A preview is a run that nobody pressed Run for. It opens no ask. @param {object} values */
async function run(values, isPreview = false) {
  const thisRun = ++lastRun;
  remember("hasRun", true);
  remember("ask", null);
  showNothing("Running…");
  byId("outcome").hidden = byId("remark").hidden = true;
  for (const id of ["warnings", "text"]) byId(id).replaceChildren();
  previewedAt = isPreview ? Number.POSITIVE_INFINITY : Number.NEGATIVE_INFINITY;
  const reply = await call(tool, values, isPreview);
  if (thisRun !== lastRun) return;
  if (isPreview) previewedAt = performance.now();
  if (isPreview && reply.errors) return showNothing("Complete the arguments, and press Run.");
  if (formElement.showErrors(reply.errors)) reply.shown.text = "It did not run. Correct the arguments that are marked.";
  if (reply.ask) remember("ask", { id: reply.ask, revision });
  if (reply.wouldAsk) textOrHide(byId("remark"), "This is a preview. Press Run to open it as an ask, and answer it.");
  byId("shown").replaceChildren(reply.ask ? askNode(reply.ask) : resultNode(reply.shown, reply.imageHosts));
  byId("outcome").hidden = !reply.raw || reply.wouldAsk;
  byId("sent").textContent = writeJson(reply.arguments, 2);
  byId("raw").textContent = writeJson(reply.raw, 2);
  byId("steps").textContent = reply.steps?.join("\n") ?? "";
  byId("details").hidden = false;
  byId("trace").hidden = !reply.steps?.length;
  note(reply);
}

/** As each ask of a chain ends, the page shows what a waiting model would get. @param {string} first */
function askNode(first) {
  const element = new AskElement(pageChannel, first);
  element.addEventListener("askchange", async (event) => {
    const view = /** @type {CustomEvent} */ (event).detail;
    if (isOpen(view)) return;
    if (!view.nextId) remember("ask", null);
    const reply = await call("wait_for_answer", { id: view.id });
    if (!element.isConnected || !reply.raw) return;
    byId("outcome").hidden = false;
    byId("text").append(htmlNode("p", { class: "muted" }, "Then, from ", htmlNode("code", {}, "wait_for_answer")));
    note(reply);
  });
  return element;
}

/** @param {{ text?: string, warnings?: string[] }} reply */
function note({ text = "", warnings = [] }) {
  byId("text").append(htmlNode("pre", {}, text));
  byId("warnings").append(
    ...warnings.map((each) => htmlNode("div", { class: "alert", "data-variant": "warning" }, each)),
  );
}

/** A value, with today's default wherever it still had the old one. @param {any} value @param {any} before @param {any} now @returns {any} */
function withNewDefaults(value, before, now) {
  if (writeJson(value) === writeJson(before)) return now;
  if (!isRecord(value) || !isRecord(now)) return value;
  const keys = [...new Set([...Object.keys(now), ...Object.keys(value)])];
  const entries = keys.map((key) => [key, withNewDefaults(member(value, key), member(before, key), member(now, key))]);
  return Object.fromEntries(entries.filter(([, each]) => each !== undefined));
}

/** What was typed and still fits the form, which a save may have changed. */
async function stillTyped() {
  const { schema: oldSchema, defaults } = memory.values;
  const entries = Object.entries(typed.values).filter(([name]) => fields.includes(name));
  if (!entries.length || writeJson(oldSchema) === writeJson(schema)) return Object.fromEntries(entries);
  const values = Object.fromEntries(
    entries
      .map(([name, value]) => [name, withNewDefaults(value, member(defaults, name), member(form.data_model, name))])
      .filter(([, value]) => value !== undefined),
  );
  /** @type {string[]} */
  const misfits = await post("/workbench/misfits", { app, tool, values }).catch(() => []);
  for (const name of misfits) delete values[name];
  if (misfits.length) textOrHide(byId("cleared"), `Cleared, as the value no longer fits: ${misfits.join(", ")}.`);
  return values;
}

/** @param {object} given */
function fillForm(given) {
  typed.forget();
  for (const [path, value] of Object.entries(given)) typed.keep({ path, value });
  remember("schema", schema);
  remember("defaults", form.data_model);
  const values = { ...form.data_model, ...given };
  formElement.show(form, { dataModel: values });
  return values;
}

/** Shows the ask that was open before the reload, or else what the tool returns now. @param {object} values */
function resume(values) {
  const { ask, hasRun, echoes } = memory.values;
  if (ask) {
    byId("shown").replaceChildren(askNode(ask.id));
    const isOld = ask.revision !== revision;
    if (isOld) textOrHide(byId("remark"), "This ask runs on the code that opened it. Press Run to use your last save.");
  } else if (echoes >= MAX_ECHOES) {
    showNothing("The app's files changed after each run, so this tool has stopped running by itself. Press Run.");
  } else if (readOnly && (hasRun || !needsArguments)) run(values, true);
}

if (form) {
  const values = fillForm(await stillTyped());
  byId("form").append(formElement);
  formElement.addEventListener("edit", (event) => {
    const { path, value } = /** @type {CustomEvent} */ (event).detail;
    typed.keep({ path: pointerKeys(path)[0], value });
  });
  // The form stays on while a call runs, since turning it off would take the keyboard's focus away.
  let running = false;
  formElement.addEventListener("action", async (event) => {
    if (running) return;
    running = true;
    byId("cleared").hidden = true;
    await run(/** @type {CustomEvent} */ (event).detail.dataModel);
    running = false;
  });
  byId("example")?.addEventListener("click", () => {
    const filled = fillForm(examples);
    if (readOnly) run(filled, true);
  });
  byId("picker").onchange = (event) => location.assign(/** @type {HTMLSelectElement} */ (event.target).value);
  // The page draws these before this script is in, when a click would be lost.
  for (const id of ["example", "picker"]) byId(id)?.removeAttribute("disabled");
  resume(values);
}

keepFresh("/workbench/changes", revision, () => {
  const isEcho = performance.now() - previewedAt < ECHO_MILLISECONDS;
  remember("echoes", isEcho ? (memory.values.echoes ?? 0) + 1 : 0);
  location.reload();
});
