import { AskElement, resultNode } from "../ask/element.js";
import { htmlNode } from "../surface/dom.js";
import { SurfaceElement } from "../surface/element.js";
import { parseJson, writeJson } from "../surface/values.js";
import { keepFresh, pageChannel, pageData, post } from "./server.js";

const { app, tool, form, fields, examples, revision, readOnly, needsArguments } = pageData();
// A save reloads the page. What was last run is kept, so that the author sees the same call on the new code.
const memory = `workbench ${app} ${tool}`;
const formElement = new SurfaceElement();

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} name @param {object} values */
const call = (name, values) =>
  post("/workbench/call", { app, tool: name, values }).catch((error) => ({
    shown: { text: error.message, isError: true },
    errors: error.errors,
  }));

/** @param {object} values */
async function run(values) {
  sessionStorage.setItem(memory, writeJson(values));
  const reply = await call(tool, values);
  if (formElement.showErrors(reply.errors)) reply.shown.text = "It did not run. Correct the arguments that are marked.";
  byId("shown").replaceChildren(reply.ask ? askNode(reply.ask) : resultNode(reply.shown, reply.imageHosts));
  byId("outcome").hidden = !reply.raw;
  byId("sent").textContent = writeJson(reply.arguments, 2);
  byId("raw").textContent = writeJson(reply.raw, 2);
  byId("steps").textContent = reply.steps?.join("\n") ?? "";
  byId("trace").hidden = !reply.steps?.length;
  byId("warnings").replaceChildren();
  byId("text").replaceChildren();
  note(reply);
}

/** As each ask of a chain ends, the page shows what a waiting model would get. @param {string} first */
function askNode(first) {
  const element = new AskElement(pageChannel, first);
  element.addEventListener("askchange", async (event) => {
    const { id, status } = /** @type {CustomEvent} */ (event).detail;
    if (status === "pending" || status === "running") return;
    const reply = await call("wait_for_answer", { id });
    if (!element.isConnected) return;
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

/** A save may have removed an argument, so only the form's own are kept. @param {object} given */
function fillForm(given) {
  const known = Object.entries(given).filter(([name]) => fields.includes(name));
  const values = { ...form.data_model, ...Object.fromEntries(known) };
  formElement.show(form, { dataModel: structuredClone(values) });
  return values;
}

if (form) {
  const last = parseJson(sessionStorage.getItem(memory) ?? "null");
  const values = fillForm(last ?? {});
  byId("form").append(formElement);
  // The form stays on while a call runs, since turning it off would take the keyboard's focus away.
  let running = false;
  formElement.addEventListener("action", async (event) => {
    if (running) return;
    running = true;
    byId("shown").replaceChildren(htmlNode("p", { class: "empty" }, "Running…"));
    await run(/** @type {CustomEvent} */ (event).detail.dataModel);
    running = false;
  });
  byId("example")?.addEventListener("click", () => {
    const filled = fillForm(examples);
    if (readOnly) run(filled);
  });
  byId("picker").onchange = (event) => location.assign(/** @type {HTMLSelectElement} */ (event.target).value);
  // The page draws these before this script is in, when a click would be lost.
  for (const id of ["example", "picker"]) byId(id)?.removeAttribute("disabled");
  if (readOnly && (last || !needsArguments)) run(values);
}

keepFresh("/workbench/changes", revision, () => location.reload());
