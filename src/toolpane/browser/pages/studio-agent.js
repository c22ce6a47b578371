import { newKey } from "../chat/drafts.js";
import { ChatElement } from "../chat/element.js";
import { confirmed } from "../chat/parts.js";
import { ChatServer } from "../chat/server.js";
import { textOrHide } from "../surface/dom.js";
import { pageData, post, request } from "./server.js";
import { CapabilityCard } from "./studio-capability.js";
import { attempt, byId, lines, onSubmit } from "./studio-forms.js";
import { editWidget } from "./studio-widget.js";

/** @import {Capability, Deeds} from "./studio-capability.js" */

customElements.define("toolpane-chat", ChatElement);

const data = pageData();
const [root, server, form] = [`/studio/${data.site}`, ChatServer.forMember(data.site), byId("agent")];
const chat = /** @type {ChatElement | null} */ (document.querySelector("toolpane-chat"));
const readTools = () => server.get("/tools", { agent: data.id });
const listWidgetTools = byId("widget") && editWidget(`${root}/agents/${data.id}/widget`, data.widget, readTools);
/** @type {Set<CapabilityCard>} */
const cards = new Set();
const key = newKey();
let { id, seen } = data;
let unsavedChanges = 0;

/** @type {Deeds} */
const deeds = {
  probe: (capability) => post(`${root}/probe`, { capability, id }),
  changed() {
    unsavedChanges++;
    byId("state").textContent = "Unsaved changes";
  },
  remove(card) {
    cards.delete(card);
    card.node.remove();
    offerApps();
    deeds.changed();
    byId("add-server").focus();
  },
  connect: (card) =>
    attempt(form, async () => {
      if (!form.reportValidity()) return;
      await save();
      await server.connect((await deeds.probe(card.value)).toConnect[0]);
    }),
};

/** @param {Capability} capability */
function addCard(capability) {
  const { name, app } = capability;
  const card = new CapabilityCard(capability, name || (app ? (data.apps[app] ?? app) : "MCP server"), deeds);
  cards.add(card);
  byId("capabilities").append(card.node);
  return card;
}

/** @param {Capability} capability */
function attach(capability) {
  addCard(capability).node.querySelector("input")?.focus();
  offerApps();
  deeds.changed();
}

function offerApps() {
  const attached = [...cards].map((card) => card.value.app);
  const left = Object.entries(data.apps).filter(([name]) => !attached.includes(name));
  const none = new Option(Object.keys(data.apps).length ? "No other app" : "No app is installed");
  byId("app").replaceChildren(...(left.length ? left.map(([name, title]) => new Option(title, name)) : [none]));
  byId("app").disabled = byId("add-app").disabled = !left.length;
}

async function save() {
  const [name, description, model] = ["name", "description", "model"].map((field) => byId(field).value.trim());
  const written = { name, description, model, instructions: byId("instructions").value };
  const lists = { starters: lines(byId("starters").value), capabilities: [...cards].map((card) => card.value) };
  const sentChanges = unsavedChanges;
  ({ id, seen } = await post(`${root}/save`, { id, key, seen, definition: { ...written, ...lists } }));
  history.replaceState(null, "", `${root}/agents/${id}`);
  document.querySelector("h1")?.replaceChildren(name);
  // What was typed while the request was on its way is still to be saved.
  unsavedChanges -= sentChanges;
  if (unsavedChanges) return;
  for (const card of cards) card.saved();
  byId("state").textContent = "Saved";
}

async function showSurplus() {
  const { limit, tools } = await request(`${root}/agents/${id}/surplus`).catch(() => ({ tools: [] }));
  const advice = `The model's provider takes ${limit} tools. Untick some, or make them user-first. It does not get these:`;
  textOrHide(byId("surplus"), tools.length ? `${advice} ${tools.join(", ")}.` : "");
}

async function remove() {
  const question = "Delete this agent, with its stored headers and its widget? People keep their conversations.";
  if (!(await confirmed(document.body, question, "Delete"))) return;
  // It may be gone already: another tab, or a request whose reply was lost, has deleted it.
  await post(`${root}/agents/${id}/delete`).catch((error) => error.status === 404 || Promise.reject(error));
  unsavedChanges = 0;
  location.assign(`/studio?site=${data.site}`);
}

for (const capability of data.capabilities) addCard(capability);
chat?.start(server);
if (id) showSurplus();

if (form.querySelector("[data-editable]")) {
  offerApps();
  // The page draws the form before this script is in, when a submission would be lost.
  form.querySelector("fieldset").disabled = false;
  form.addEventListener("input", (/** @type {Event} */ { target }) => target !== byId("app") && deeds.changed());
  byId("add-app").onclick = () => attach({ app: byId("app").value });
  byId("add-server").onclick = () => attach({ url: "" });
  byId("delete")?.addEventListener("click", () => attempt(form, remove));
  addEventListener("beforeunload", (event) => unsavedChanges && event.preventDefault());
  onSubmit(form, async () => {
    await save();
    if (!chat) return location.reload();
    chat.refresh();
    showSurplus();
    listWidgetTools?.();
  });
}
