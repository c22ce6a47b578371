// An agent's widget settings, which only a site's admins get.
import { alertNode, confirmed } from "../chat/parts.js";
import { fill, htmlNode } from "../surface/dom.js";
import { post } from "./server.js";
import { checkbox } from "./studio-capability.js";
import { attempt, byId, lines, onSubmit } from "./studio-forms.js";

/**
 * Returns a function that lists the agent's tools afresh.
 * @param {string} path @param {{ tools: string[] } | null} widget
 * @param {() => Promise<import("../chat/composer.js").Toolbox>} readTools
 */
export function editWidget(path, widget, readTools) {
  const form = /** @type {HTMLFormElement} */ (byId("widget"));
  const chosen = new Set(widget?.tools);
  let seen = widget;

  /** @param {boolean} on @param {string} news @param {string | null} [key] */
  function show(on, news, key) {
    form.classList.toggle("on", on);
    byId("widget-save").textContent = on ? "Update widget" : "Turn on";
    form.querySelector("[role=status]")?.replaceChildren(news);
    if (key || !on) byId("key").hidden = !key;
    if (key) byId("key").querySelector("pre").textContent = key;
    if (news) byId(key ? "key" : "widget-save").focus();
  }

  /** @param {string} id @param {string} name @param {string} note */
  function row(id, name, note) {
    const box = checkbox(chosen.has(id), (on) => chosen[on ? "add" : "delete"](id));
    const about = htmlNode(
      "span",
      {},
      htmlNode("code", {}, name),
      " ",
      htmlNode("span", { class: "muted hint" }, note),
    );
    return htmlNode("label", { class: "check" }, box, about);
  }

  async function listTools() {
    const { tools: all, missing } = await readTools();
    // A name with a slash stands in for a server that needs an account, which a visitor cannot connect.
    const tools = all.filter(({ tool }) => !tool.startsWith("/"));
    const absent = [...chosen].filter((id) => !tools.some((tool) => tool.id === id));
    // A server that is down for a moment must not cost its tools their place.
    if (!missing.length) for (const id of absent.splice(0)) chosen.delete(id);
    const rows = [
      ...tools.map(({ id, tool, source, writes }) => row(id, tool, writes ? `${source}, changes data` : source)),
      ...absent.map((id) => row(id, id.slice(id.indexOf("/") + 1), "Unavailable for now")),
    ];
    fill(byId("widget-tools"), rows.length ? rows : [htmlNode("p", { class: "muted" }, "This agent has no tools.")]);
  }

  /** @param {string} id @param {string} question @param {() => Promise<void>} work */
  function onConfirmed(id, question, work) {
    byId(id).onclick = async () => {
      if (!(await confirmed(document.body, question, byId(id).textContent))) return;
      form.querySelector("[role=status]")?.replaceChildren();
      attempt(form, work);
    };
  }

  onSubmit(form, async () => {
    const saved = await post(path, { origins: lines(byId("origins").value), tools: [...chosen], seen });
    show(
      true,
      seen || saved.key ? "Saved" : "It was on already. If you do not have its key, make a new one.",
      saved.key,
    );
    seen = saved.widget;
  });
  onConfirmed("new-key", "Make a new key? The present one stops working at once.", async () => {
    const { key } = await post(`${path}/key`).catch((error) => {
      // With no reply, the key on show may have stopped working.
      if (!error.final) byId("key").hidden = true;
      throw error;
    });
    show(true, "The earlier key has stopped working", key);
  });
  onConfirmed("turn-off", "Turn the widget off? Its key and its visitors' tokens stop working at once.", async () => {
    await post(`${path}/remove`);
    seen = null;
    show(false, "Turned off");
  });
  show(!!widget, "");
  byId("widget-save").disabled = false;
  const list = () => listTools().catch((error) => fill(byId("widget-tools"), [alertNode(error.message, "error")]));
  list();
  return list;
}
