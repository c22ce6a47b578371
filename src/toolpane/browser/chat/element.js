import { box, htmlNode, setAttributes } from "../surface/dom.js";
import { writeJson } from "../surface/values.js";
import { Composer } from "./composer.js";
import { newKey, recall, remember } from "./drafts.js";
import { Entries } from "./entries.js";
import { toolForm } from "./form.js";
import { History } from "./history.js";
import { alertNode, button, confirmed, icon, iconButton, prompted, QUIET, signInNode, signInPath } from "./parts.js";
import { Scroller } from "./scroller.js";
import { backoff, Feed, mayPass, pause } from "./server.js";
import { noAgent, welcome } from "./welcome.js";

/**
 * @import {Tool, Toolbox} from "./composer.js"
 * @import {ChatServer, News} from "./server.js"
 * @import {About} from "./welcome.js"
 * @typedef {{ agent?: string | null, conversation?: string | null }} Place
 */

const STYLE_SHEETS = ["../theme.css", "../surface/controls.css", "../ask/ask.css", "parts.css", "chat.css"];
/** @type {About} */
const NOBODY = { user: "", agents: [], noModel: "", mayCreate: false };
const QUIET_MILLISECONDS = 3000;

/**
 * The chat, for the page, the studio and the widget. With the attribute `agent` it keeps to that agent, and the tab
 * remembers its conversation. It fires `placechange`, with a `Place`, when the person goes to another, and
 * `placegone` when the one that they were at is no more.
 */
export class ChatElement extends HTMLElement {
  /** Where a person can make an agent. */
  studio = "/studio";
  #server = /** @type {ChatServer} */ (/** @type {unknown} */ (undefined));
  #about = NOBODY;
  /** Where to begin, once it is known who is signed in. @type {Place | undefined} */
  #entrance;
  #refreshes = 0;
  #agentId = "";
  /** @type {Toolbox | undefined} */
  #toolbox;
  /** @type {{ feed: Feed, entries: Entries, title: string } | undefined} */
  #current;
  #mayPass = false;
  #isBeginning = false;
  #awaitsFocus = false;
  /** The last run of a tool, for as long as the server may not have it. @type {{ sent: string, key: string } | undefined} */
  #unconfirmed;
  /** The keys of the latest requests that the server has had. @type {string[]} */
  #arrived = [];
  #quietTimer = 0;

  #history = new History({
    read: (query) => this.#server.get("/conversations", { agent: this.getAttribute("agent"), ...query }),
    open: (conversation) => this.#go({ conversation }),
    nameOf: (id) =>
      this.hasAttribute("agent") ? "" : (this.#about.agents.find((each) => each.id === id)?.name ?? "Removed agent"),
  });
  #composer = new Composer({
    send: (text, picked, key) => this.#begin("send", { text, picked, key }),
    stop: () => this.#act("stop"),
    choose: (tool) => this.#choose(tool),
    refreshTools: () => this.#loadTools(),
  });
  #name = box("agent");
  #toggle = iconButton("list", "Show conversations", () => this.#showHistory(this.#toggle.ariaExpanded !== "true"));
  #rename = iconButton("rename", "Rename conversation", () => this.#retitle(), { hidden: "" });
  #delete = iconButton("delete", "Delete conversation", () => this.#remove(), { hidden: "" });
  #body = box("body");
  #working = htmlNode("div", { class: "working", role: "img", "aria-label": "Working", hidden: "" });
  #waiting = htmlNode("p", { class: "muted waiting", role: "status" });
  #retry = button([icon("retry"), "Retry"], () => this.#again(), { ...QUIET, class: "button retry", hidden: "" });
  #form = box("form");
  #scroller = new Scroller(box("column", this.#body, this.#working, this.#waiting, this.#retry, this.#form));
  #problem = htmlNode("div", { class: "trouble", role: "alert" });
  #frame = htmlNode("div", { class: "frame", hidden: "" });

  constructor() {
    super();
    const fresh = () => this.#go({ agent: this.#agentId });
    const start = button([icon("add"), "New chat"], fresh);
    const head = box(
      "head",
      this.#toggle,
      this.#name,
      this.#rename,
      this.#delete,
      iconButton("add", "New chat", fresh),
    );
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
    this.#entrance = place;
    server.onStranger = (error) => (error.status === 412 ? this.checkUser() : this.#report(error));
    this.#composer.node.disabled = true;
    await this.refresh();
  }

  /** Takes up a change to the agents, or to who is signed in. It tries until it can. */
  async refresh() {
    const refresh = ++this.#refreshes;
    for (let failures = 1; refresh === this.#refreshes && this.isConnected; failures++) {
      const [asked] = await Promise.allSettled([this.#server.about(), this.styled]);
      if (refresh !== this.#refreshes) return;
      const isDoubted = this.#frame.classList.contains("doubted");
      if (asked.status === "fulfilled" ? asked.value.user !== this.#about.user : isDoubted) this.#clear();
      this.#frame.classList.remove("doubted");
      if (asked.status === "fulfilled") return this.#enter(asked.value);
      this.#report(asked.reason, true);
      await pause(backoff(failures));
    }
  }

  /** Hides the chat until it is known whether the same person is signed in. */
  checkUser() {
    this.#frame.classList.add("doubted");
    return this.refresh();
  }

  /** Where the person can sign in again, if anywhere. @returns {string | null} */
  get signInUrl() {
    return signInPath();
  }

  /** @param {Place} place */
  show({ agent, conversation }, keepsProblem = false) {
    if (!this.#about.user) this.#entrance = { agent, conversation };
    this.#current?.feed.close();
    this.#current = this.#unconfirmed = undefined;
    this.#mayPass = false;
    this.#showWorking(false);
    this.#retry.hidden = this.#rename.hidden = true;
    this.#delete.hidden = !conversation;
    this.#composer.running = false;
    this.#composer.useDraft(this.#draftName(conversation));
    this.#form.replaceChildren();
    if (!keepsProblem) this.#problem.replaceChildren();
    this.#history.mark(conversation ?? undefined);
    this.#showHistory(false);
    if (conversation && this.#about.user) return this.#follow(conversation);
    const wanted = [this.getAttribute("agent"), agent].find((id) => this.#about.agents.some((each) => each.id === id));
    this.#useAgent(wanted ?? this.#about.agents[0]?.id ?? "");
  }

  focus() {
    // The input is off until a conversation's first news names its agent.
    this.#awaitsFocus = this.#composer.node.disabled;
    this.#composer.focus();
  }

  connectedCallback() {
    document.addEventListener("visibilitychange", this.#catchUp);
    if (this.#current) this.#follow(this.#current.feed.id);
    if (this.#server) this.checkUser();
  }

  disconnectedCallback() {
    document.removeEventListener("visibilitychange", this.#catchUp);
    this.#current?.feed.close();
  }

  /** Another tab may have changed the list. */
  #catchUp = () => void (this.#about.user && !document.hidden && this.#history.load());

  /** Leaves nothing of the person whose chat this was. */
  #clear() {
    if (!this.#about.user) return;
    this.#about = NOBODY;
    this.#server.user = "";
    this.#history.clear();
    this.#frame.querySelector("dialog")?.close();
    this.show({});
    this.#entrance = undefined;
    this.dispatchEvent(new CustomEvent("placegone", { detail: {} }));
  }

  /** @param {About} about */
  #enter(about) {
    const isNew = !this.#about.user;
    this.#about = about;
    this.#server.user = about.user;
    this.#current?.feed.hurry();
    if (!isNew) return this.#agentId ? this.#useAgent(this.#agentId) : undefined;
    this.#history.load();
    this.show(this.#entrance ?? { conversation: this.hasAttribute("agent") ? recall(this.#placeName) : null });
  }

  get #agent() {
    return this.#about.agents.find(({ id }) => id === this.#agentId);
  }

  get #placeName() {
    return `place ${this.#about.user} ${this.getAttribute("agent")}`;
  }

  /** @param {string | null} [conversation] */
  #draftName(conversation) {
    return `draft ${this.#about.user} ${conversation ?? `new ${this.getAttribute("agent")}`}`;
  }

  /** @param {Place} place */
  #go(place) {
    this.show(place);
    this.#announce(place);
    this.focus();
  }

  /** @param {Place} place */
  #announce(place, event = "placechange") {
    if (this.hasAttribute("agent")) remember(this.#placeName, place.conversation);
    this.dispatchEvent(new CustomEvent(event, { detail: place }));
  }

  /** @param {string} id */
  #useAgent(id) {
    if (id !== this.#agentId) this.#toolbox = undefined;
    this.#agentId = id;
    this.#composer.node.disabled = !this.#agent;
    if (this.#awaitsFocus && document.activeElement === document.body) this.focus();
    this.#name.replaceChildren(this.#agentPicker());
    this.#drawTools();
    this.#loadTools();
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

  async #loadTools(failures = 0) {
    const agent = this.#agentId;
    if (!this.#agent || !this.isConnected) return;
    const toolbox = await this.#server.get("/tools", { agent }).catch((error) => {
      if (mayPass(error)) setTimeout(() => this.#toolbox || this.#loadTools(failures + 1), backoff(failures + 1));
      return this.#toolbox;
    });
    if (agent !== this.#agentId || JSON.stringify(toolbox) === JSON.stringify(this.#toolbox)) return;
    this.#toolbox = toolbox;
    this.#drawTools();
  }

  #drawTools() {
    const [about, agent] = [this.#about, this.#agent];
    this.#composer.offer(this.#toolbox, agent?.hasModel ?? true);
    if (this.#current) return;
    this.#scroller.follows = false;
    const send = (/** @type {string} */ text) => this.#composer.sendStarter(text).then(() => this.focus());
    const deeds = { send, choose: this.#choose.bind(this) };
    if (agent) this.#body.replaceChildren(welcome(about, agent, this.#toolbox?.tools ?? [], deeds));
    // With no `about`, the problem below says why.
    else this.#body.replaceChildren(about.noModel && noAgent(about, this.studio));
  }

  /** @param {string} id */
  #follow(id) {
    const feed = new Feed(this.#server, id);
    const entries = new Entries({
      asks: feed,
      connect: (app) => this.#attempt(() => this.#server.connect(app)),
      withdraw: () => this.#act("stop").then(() => this.focus()),
    });
    this.#current = { feed, entries, title: "" };
    this.#scroller.follows = true;
    this.#body.replaceChildren(entries.node);
    feed.follow(
      (news) => this.#hear(entries, news),
      (error) => {
        if (error.status === 404) this.#forget(id);
        this.#report(error, true);
      },
    );
  }

  /** @param {Entries} entries @param {News} news */
  #hear(entries, { conversation, entries: changed, removed, keys }) {
    if (this.#mayPass) this.#problem.replaceChildren();
    this.#mayPass = false;
    this.#arrived = keys;
    this.#composer.confirm(keys);
    if (this.#unconfirmed && keys.includes(this.#unconfirmed.key)) {
      this.#unconfirmed = undefined;
      this.#closeForm();
    }
    if (this.#current) this.#current.title = conversation.title;
    if (conversation.agent_id !== this.#agentId) this.#useAgent(conversation.agent_id);
    entries.update(changed, removed);
    this.#history.update(conversation);
    const { last } = entries;
    const isRunning = conversation.status === "running";
    const ranByHand = last?.kind === "call" && !last.call_id;
    this.#composer.running = isRunning;
    this.#delete.hidden = false;
    this.#rename.hidden = !conversation.title;
    const isUpToModel = last?.kind !== "call" || !["queued", "running"].includes(last.status);
    this.#showWorking(isRunning && last?.status !== "running", isRunning && isUpToModel && !last?.delay);
    this.#retry.hidden = conversation.status !== "idle" || !last || ranByHand || !this.#agent?.hasModel;
  }

  /** Shows that a turn is at work, and says so in words once the model has been quiet for a while. */
  #showWorking(/** @type {boolean} */ pulses, awaitsModel = false) {
    this.#working.hidden = !pulses;
    this.#waiting.textContent = "";
    clearTimeout(this.#quietTimer);
    if (awaitsModel)
      this.#quietTimer = setTimeout(() => this.#waiting.append("Waiting for the model…"), QUIET_MILLISECONDS);
  }

  /** Begins a turn, in a new conversation if none is open. @param {string} deed @param {{ key: string } & Record<string, unknown>} body */
  async #begin(deed, body) {
    if (this.#isBeginning) return false;
    this.#isBeginning = true;
    const id = this.#current?.feed.id ?? (await this.#startConversation());
    this.#scroller.toEnd();
    const hasBegun = !!id && (await this.#act(deed, body, id));
    this.#isBeginning = false;
    return hasBegun;
  }

  /** @returns {Promise<string | undefined>} */
  async #startConversation() {
    const agent = this.#agentId;
    const made = await this.#attempt(() => this.#server.post("/start", { agent }));
    if (!made) return;
    // The person may have gone elsewhere meanwhile.
    if (this.#current || agent !== this.#agentId) return made.id;
    this.#composer.moveDraft(this.#draftName(), this.#draftName(made.id));
    this.#follow(made.id);
    this.#history.mark(made.id);
    this.#announce({ conversation: made.id });
    return made.id;
  }

  /** Each deed is safe to send twice, so one whose reply is lost is sent again. @param {string} deed @param {Record<string, any>} [body] */
  async #act(deed, body, id = this.#current?.feed.id) {
    this.#problem.replaceChildren();
    const post = () => this.#server.post(`/conversations/${id}/${deed}`, body);
    const reply = await this.#attempt(() =>
      post()
        .catch((error) => (error instanceof TypeError ? post() : Promise.reject(error)))
        // The conversation's news may have told of it meanwhile.
        .catch((error) => (this.#arrived.includes(body?.key) ? null : Promise.reject(error))),
    );
    this.#current?.feed.hurry();
    if (id !== this.#current?.feed.id) this.#catchUp();
    return reply !== undefined;
  }

  #again() {
    this.focus();
    this.#begin("retry", { key: newKey() });
  }

  #closeForm() {
    this.#form.replaceChildren();
    this.focus();
  }

  /** @param {Tool} tool */
  async #choose(tool) {
    const which = { agent: this.#agentId, tool: tool.id };
    const run = (/** @type {object} */ values) => this.#run({ ...which, values });
    this.#closeForm();
    if (tool.disconnects) return this.#disconnect(tool);
    if (!tool.needsForm) return run({});
    const form = await this.#attempt(() => this.#server.get("/form", which));
    if (!form || which.agent !== this.#agentId) return;
    this.#form.replaceChildren(toolForm(tool.title, form, { run, close: () => this.#closeForm() }));
    this.#scroller.toEnd();
  }

  /** A run that may have arrived keeps its key when it is sent again. @param {object} call */
  async #run(call) {
    const sent = writeJson(call);
    if (this.#unconfirmed?.sent !== sent) this.#unconfirmed = { sent, key: newKey() };
    const hasBegun = await this.#begin("run", { ...call, key: this.#unconfirmed.key });
    if (hasBegun) this.#unconfirmed = undefined;
    return hasBegun;
  }

  /** @param {Tool} account */
  async #disconnect({ id, source }) {
    if ((await this.#attempt(() => this.#server.post("/disconnect", { app: id }))) === undefined) return;
    this.#problem.replaceChildren(alertNode(`Your account at ${source} is disconnected.`));
  }

  async #retitle() {
    const id = this.#current?.feed.id;
    const title = await prompted(this.#frame, "Title", "Rename", { value: this.#current?.title, maxlength: 80 });
    if (title) await this.#act("rename", { title }, id);
  }

  async #remove() {
    const id = this.#current?.feed.id ?? "";
    const question = "Delete this conversation? Anything that it is waiting for will be cancelled.";
    if (!(await confirmed(this.#frame, question, "Delete"))) return;
    this.#current?.feed.close();
    // It may be gone already: another tab, or a request whose reply was lost, has deleted it.
    const post = () => this.#server.post(`/conversations/${id}/delete`);
    const reply = await this.#attempt(() =>
      post().catch((error) => (error.status === 404 ? null : Promise.reject(error))),
    );
    if (reply !== undefined) this.#forget(id);
    else if (id === this.#current?.feed.id) this.#follow(id);
  }

  /** @param {string} id */
  #forget(id) {
    this.#history.remove(id);
    if (id !== this.#current?.feed.id) return;
    const place = { agent: this.#agentId };
    this.show(place);
    this.#announce(place, "placegone");
    this.focus();
  }

  /** The work's result, or nothing once its failure is on show. @template T @param {() => Promise<T>} work */
  async #attempt(work) {
    try {
      return await work();
    } catch (/** @type {any} */ error) {
      const form = /** @type {any} */ (this.#form.querySelector("toolpane-surface"));
      if (!form?.showErrors(error.errors)) this.#report(error);
    }
  }

  /** Shows a failure. One that may pass goes with the next news. @param {any} error */
  #report(error, isRetried = false) {
    if (error.isStale || error.status === 412) return;
    this.#mayPass = mayPass(error) && (isRetried || error.status !== 429);
    const isUnreachable = isRetried && !error.final && !error.isHosts;
    const url = (error.status === 401 || error.isHosts) && this.signInUrl;
    const node = url
      ? signInNode(url, this.#form.hasChildNodes() || this.hasAttribute("data-beside-form"))
      : alertNode(isUnreachable ? "Cannot reach the server. Trying again…" : error.message, "error");
    if (this.#problem.textContent !== node.textContent) this.#problem.replaceChildren(node);
  }

  /** Where there is no room for both, the list takes the conversation's place. @param {boolean} on */
  #showHistory(on) {
    this.#frame.classList.toggle("listing", on);
    setAttributes(this.#toggle, { "aria-expanded": String(on) });
  }
}
