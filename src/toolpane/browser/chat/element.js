import { box, htmlNode, setAttributes } from "../surface/dom.js";
import { Composer } from "./composer.js";
import { Entries } from "./entries.js";
import { toolForm } from "./form.js";
import { History } from "./history.js";
import { alertNode, button, confirmed, icon, iconButton, QUIET } from "./parts.js";
import { Scroller } from "./scroller.js";
import { Feed } from "./server.js";
import { noAgent, welcome } from "./welcome.js";

/**
 * @import {Tool, Toolbox} from "./composer.js"
 * @import {ChatServer, News} from "./server.js"
 * @import {About} from "./welcome.js"
 * @typedef {{ agent?: string | null, conversation?: string | null }} Place
 */

const STYLE_SHEETS = ["../theme.css", "../surface/controls.css", "../ask/ask.css", "parts.css", "chat.css"];

/**
 * The chat, for the page, the studio and the widget. With the attribute `agent` it keeps to that agent, and the tab
 * remembers its conversation. It fires `placechange`, with a `Place`, when the person goes to another.
 */
export class ChatElement extends HTMLElement {
  /** Where a person can make an agent. */
  studio = "/studio";
  #server = /** @type {ChatServer} */ (/** @type {unknown} */ (undefined));
  /** @type {About} */
  #about = { agents: [], noModel: "", mayCreate: false };
  #agentId = "";
  /** @type {Toolbox | undefined} */
  #toolbox;
  /** @type {{ feed: Feed, entries: Entries } | undefined} */
  #current;
  #isLost = false;
  #isStarting = false;
  #awaitsFocus = false;

  #history = new History(
    (before) => this.#attempt(() => this.#server.get("/conversations", { agent: this.getAttribute("agent"), before })),
    (conversation) => this.#go({ conversation }),
  );
  #composer = new Composer({
    send: (text, picked) => this.#begin("send", { text, picked }),
    stop: () => this.#act("stop"),
    choose: (tool) => this.#choose(tool),
    refreshTools: () => this.#loadTools(),
  });
  #name = box("agent");
  #toggle = iconButton("list", "Show conversations", () => this.#showHistory(this.#toggle.ariaExpanded !== "true"));
  #delete = iconButton("delete", "Delete conversation", () => this.#remove(), { hidden: "" });
  #body = box("body");
  #working = htmlNode("div", { class: "working", role: "img", "aria-label": "Working", hidden: "" });
  #retry = button([icon("retry"), "Retry"], () => this.#again(), { ...QUIET, class: "button retry", hidden: "" });
  #form = box("form");
  #scroller = new Scroller(box("column", this.#body, this.#working, this.#retry, this.#form));
  #problem = htmlNode("div", { class: "trouble", role: "alert" });
  #frame = htmlNode("div", { class: "frame", hidden: "" });

  constructor() {
    super();
    const fresh = () => this.#go({ agent: this.#agentId });
    const start = button([icon("add"), "New chat"], fresh);
    const head = box("head", this.#toggle, this.#name, this.#delete, iconButton("add", "New chat", fresh));
    const side = box("side", start, htmlNode("slot"), this.#history.node);
    this.#frame.append(head, side, box("pane", this.#scroller.node, box("foot", this.#problem, this.#composer.node)));
    const links = STYLE_SHEETS.map((path) =>
      htmlNode("link", { rel: "stylesheet", href: new URL(path, import.meta.url) }),
    );
    this.attachShadow({ mode: "open" }).append(...links, this.#frame);
    const loads = links.map(
      (link) => new Promise((settle) => Object.assign(link, { onload: settle, onerror: settle })),
    );
    this.styled = Promise.all(loads).then(() => this.#frame.removeAttribute("hidden"));
    this.#showHistory(false);
    this.#frame.onkeydown = ({ key }) => {
      if (key !== "Escape" || this.#toggle.ariaExpanded !== "true") return;
      this.#showHistory(false);
      this.#toggle.focus();
    };
    // An answer turns its own buttons off, which would drop the keyboard's focus.
    this.#body.addEventListener("action", () => this.#composer.focus(), { capture: true });
  }

  /** @param {ChatServer} server @param {Place} [place] */
  async start(server, place) {
    this.#server = server;
    this.#composer.node.disabled = true;
    await Promise.all([this.refresh(), this.#history.load(), this.styled]);
    const remembered = this.#memory?.getItem(this.#memoryKey) ?? "";
    this.show(place ?? { conversation: this.#history.has(remembered) ? remembered : null }, true);
  }

  /** Takes up a change to the agents. */
  async refresh() {
    this.#about = (await this.#attempt(() => this.#server.get(""))) ?? this.#about;
    if (this.#agentId) this.#useAgent(this.#agentId);
  }

  /** @param {Place} place */
  show({ agent, conversation }, keepsProblem = false) {
    this.#current?.feed.close();
    this.#current = undefined;
    this.#isLost = false;
    this.#working.hidden = this.#retry.hidden = true;
    this.#delete.hidden = !conversation;
    this.#composer.running = false;
    this.#form.replaceChildren();
    if (!keepsProblem) this.#problem.replaceChildren();
    this.#history.mark(conversation ?? undefined);
    this.#showHistory(false);
    if (conversation) return this.#follow(conversation);
    const wanted = [this.getAttribute("agent"), agent].find((id) => this.#about.agents.some((each) => each.id === id));
    this.#useAgent(wanted ?? this.#about.agents[0]?.id ?? "");
  }

  focus() {
    // The input is off until a conversation's first news names its agent.
    this.#awaitsFocus = this.#composer.node.disabled;
    this.#composer.focus();
  }

  connectedCallback() {
    if (this.#current) this.#follow(this.#current.feed.id);
  }

  disconnectedCallback() {
    this.#current?.feed.close();
  }

  get #agent() {
    return this.#about.agents.find(({ id }) => id === this.#agentId);
  }

  get #memoryKey() {
    return `toolpane-chat ${this.getAttribute("agent")}`;
  }

  get #memory() {
    try {
      return this.hasAttribute("agent") ? sessionStorage : undefined;
    } catch {
      return undefined; // the browser is set to keep nothing
    }
  }

  /** @param {Place} place */
  #go(place) {
    this.show(place);
    this.#announce(place);
    this.focus();
  }

  /** @param {Place} place */
  #announce(place) {
    this.#memory?.setItem(this.#memoryKey, place.conversation ?? "");
    this.dispatchEvent(new CustomEvent("placechange", { detail: place }));
  }

  /** @param {string} id */
  #useAgent(id) {
    if (id !== this.#agentId) this.#toolbox = undefined;
    this.#agentId = id;
    this.#composer.node.disabled = !this.#agent;
    if (this.#awaitsFocus && document.activeElement === document.body) this.focus();
    this.#name.replaceChildren(this.#agentPicker());
    this.#drawTools();
    if (this.#agent) this.#loadTools();
  }

  #agentPicker() {
    const { agents } = this.#about;
    if (!this.#agent) return this.#agentId && "This agent has been removed";
    if (agents.length < 2 || this.hasAttribute("agent")) return this.#agent.name;
    const options = agents.map(({ id, name }) => new Option(name, id, false, id === this.#agentId));
    const picker = htmlNode("select", { class: "input", "aria-label": "Agent" }, ...options);
    picker.onchange = () => {
      this.#go({ agent: picker.value });
      this.#name.querySelector("select")?.focus();
    };
    return picker;
  }

  async #loadTools() {
    const agent = this.#agentId;
    const toolbox = await this.#server.get("/tools", { agent }).catch(() => this.#toolbox);
    if (agent !== this.#agentId || JSON.stringify(toolbox) === JSON.stringify(this.#toolbox)) return;
    this.#toolbox = toolbox;
    this.#drawTools();
  }

  #drawTools() {
    const [about, agent] = [this.#about, this.#agent];
    this.#composer.offer(this.#toolbox, agent?.hasModel ?? true);
    if (this.#current) return;
    this.#scroller.follows = false;
    const send = (/** @type {string} */ text) => this.#begin("send", { text }).then(() => this.focus());
    const deeds = { send, choose: this.#choose.bind(this) };
    if (agent) this.#body.replaceChildren(welcome(about, agent, this.#toolbox?.tools ?? [], deeds));
    // With no `about`, the problem below says why.
    else this.#body.replaceChildren(about.noModel && noAgent(about, this.studio));
  }

  /** @param {string} id */
  #follow(id) {
    const feed = new Feed(this.#server, id);
    const entries = new Entries({ asks: feed, connect: (app) => this.#attempt(() => this.#server.connect(app)) });
    this.#current = { feed, entries };
    this.#scroller.follows = true;
    this.#body.replaceChildren(entries.node);
    feed.follow(
      (news) => this.#hear(entries, news),
      (error) => {
        this.#isLost = true;
        if (error.status === 404) this.#forget(id);
        this.#report(error.status < 500 || error.isHosts ? error.message : "Cannot reach the server. Trying again…");
      },
    );
  }

  /** @param {Entries} entries @param {News} news */
  #hear(entries, { conversation, entries: changed, removed }) {
    if (this.#isLost) this.#problem.replaceChildren();
    this.#isLost = false;
    if (conversation.agent_id !== this.#agentId) this.#useAgent(conversation.agent_id);
    entries.update(changed, removed);
    this.#history.update(conversation);
    const { last } = entries;
    const isRunning = conversation.status === "running";
    const ranByHand = last?.kind === "call" && !last.call_id;
    this.#composer.running = isRunning;
    this.#delete.hidden = false;
    this.#working.hidden = !isRunning || last?.status === "running";
    this.#retry.hidden = conversation.status !== "idle" || !last || ranByHand || !this.#agent?.hasModel;
  }

  /** Begins a turn, in a new conversation if none is open. @param {string} deed @param {object} body */
  async #begin(deed, body) {
    if (this.#isStarting) return false;
    if (!this.#current) {
      this.#isStarting = true;
      const made = await this.#attempt(() => this.#server.post("/start", { agent: this.#agentId }));
      this.#isStarting = false;
      if (!made) return false;
      this.#follow(made.id);
      this.#announce({ conversation: made.id });
    }
    this.#scroller.toEnd();
    return this.#act(deed, body);
  }

  /** @param {string} deed @param {object} [body] */
  async #act(deed, body) {
    this.#problem.replaceChildren();
    const path = `/conversations/${this.#current?.feed.id}/${deed}`;
    return (await this.#attempt(() => this.#server.post(path, body))) !== undefined;
  }

  #again() {
    this.focus();
    this.#act("retry");
  }

  /** @param {Tool} tool */
  async #choose(tool) {
    const which = { agent: this.#agentId, tool: tool.id };
    const run = (/** @type {object} */ values) => this.#begin("run", { ...which, values });
    const close = () => {
      this.#form.replaceChildren();
      this.focus();
    };
    close();
    if (tool.disconnects) return this.#disconnect(tool);
    if (!tool.needsForm) return run({});
    const form = await this.#attempt(() => this.#server.get("/form", which));
    if (!form || which.agent !== this.#agentId) return;
    this.#form.replaceChildren(toolForm(tool.title, form, { run, close }));
    this.#scroller.toEnd();
  }

  /** @param {Tool} account */
  async #disconnect({ id, source }) {
    if ((await this.#attempt(() => this.#server.post("/disconnect", { app: id }))) === undefined) return;
    this.#problem.replaceChildren(alertNode(`Your account at ${source} is disconnected.`));
  }

  async #remove() {
    const id = this.#current?.feed.id ?? "";
    const question = "Delete this conversation? Anything that it is waiting for will be cancelled.";
    if (!(await confirmed(this.#frame, question, "Delete"))) return;
    this.#current?.feed.close();
    if (await this.#act("delete")) this.#forget(id);
    else this.#follow(id);
  }

  /** @param {string} id */
  #forget(id) {
    this.#history.remove(id);
    this.#go({ agent: this.#agentId });
  }

  /** The work's result, or nothing once its failure is on show. @template T @param {() => Promise<T>} work */
  async #attempt(work) {
    try {
      return await work();
    } catch (/** @type {any} */ error) {
      const form = /** @type {any} */ (this.#form.querySelector("toolpane-surface"));
      if (!form?.showErrors(error.errors)) this.#report(error.message);
    }
  }

  /** @param {string} message */
  #report(message) {
    if (this.#problem.textContent !== message) this.#problem.replaceChildren(alertNode(message, "error"));
  }

  /** Where there is no room for both, the list takes the conversation's place. @param {boolean} on */
  #showHistory(on) {
    this.#frame.classList.toggle("listing", on);
    setAttributes(this.#toggle, { "aria-expanded": String(on) });
  }
}
