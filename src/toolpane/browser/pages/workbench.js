import { AskElement, resultNode } from "../ask/element.js";
import { htmlNode, textOrHide } from "../surface/dom.js";
import { SurfaceElement } from "../surface/element.js";
import { keepFresh, pageChannel, pageData, post } from "./server.js";

const { app, tool, form, revision, readOnly } = pageData();
// A save reloads the page. What was last run is kept, so that the author sees the same call on the new code.
const memory = `workbench ${app} ${tool}`;

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {object} values */
async function run(values) {
  const reply = await post("/workbench/call", { app, tool, values }).catch((error) => ({
    shown: { text: error.message, isError: true },
  }));
  byId("outcome").hidden = false;
  byId("shown").replaceChildren(
    reply.ask ? new AskElement(pageChannel, reply.ask) : resultNode(reply.shown, reply.imageHosts),
  );
  const warnings = (reply.warnings ?? []).map((/** @type {string} */ text) =>
    htmlNode("div", { class: "alert", "data-variant": "warning" }, text),
  );
  byId("warnings").replaceChildren(...warnings);
  textOrHide(byId("text"), reply.text ?? "");
  textOrHide(byId("raw"), reply.raw ? JSON.stringify(reply.raw, null, 2) : "");
  byId("steps").textContent = reply.steps?.join("\n") ?? "";
  byId("trace").hidden = !reply.steps?.length;
}

if (form) {
  const last = JSON.parse(sessionStorage.getItem(memory) ?? "null");
  const known = last && Object.entries(last).filter(([name]) => name in form.data_model);
  const values = { ...form.data_model, ...Object.fromEntries(known ?? []) };
  const element = new SurfaceElement();
  element.show(form, { dataModel: values });
  byId("form").append(element);
  element.addEventListener("action", async (event) => {
    const { dataModel } = /** @type {CustomEvent} */ (event).detail;
    sessionStorage.setItem(memory, JSON.stringify(dataModel));
    element.interactive = false;
    await run(dataModel);
    element.interactive = true;
  });
  if (last && readOnly) run(values);
}

keepFresh("/workbench/changes", revision, () => location.reload());
