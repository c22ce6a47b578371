import { box, fill, htmlNode, setAttributes } from "../surface/dom.js";
import { Draft, newKey } from "./drafts.js";
import { button, gist, icon, iconButton, QUIET } from "./parts.js";

/**
 * @typedef {{ id: string, name: string, tool: string, title: string, description: string, source: string, writes: boolean, userFirst: boolean, needsForm: boolean, disconnects?: boolean }} Tool
 * @typedef {{ tools: Tool[], missing: string[], connected: Record<string, string> }} Toolbox
 * @typedef {object} Deeds
 * @property {(text: string, picked: string[], key: string) => Promise<boolean>} send
 * @property {() => void} stop
 * @property {(tool: Tool) => void} choose
 * @property {() => void} refreshTools
 */

const MAX_LISTED = 100;

/** The tools, then a way to disconnect each account at a remote server. @param {Toolbox} [toolbox] @returns {Tool[]} */
function listed(toolbox) {
  const description = "Make Toolpane forget its access to your account there.";
  const shared = { name: "disconnect", tool: "", description, writes: false, userFirst: false, needsForm: false };
  const accounts = Object.entries(toolbox?.connected ?? {});
  return [
    ...(toolbox?.tools ?? []),
    ...accounts.map(([id, source]) => ({ ...shared, id, source, title: `Disconnect ${source}`, disconnects: true })),
  ];
}

/** The input, with the list of tools that `/` opens and a switch for each user-first tool. */
export class Composer {
  input = htmlNode("textarea", { "aria-label": "Message", rows: 1, "aria-autocomplete": "list" });
  #list = htmlNode("div", { id: "tools", role: "listbox", "aria-label": "Tools", tabindex: 0 });
  #note = htmlNode("p", { class: "muted", role: "status" });
  #menu = htmlNode("div", { class: "menu", hidden: "" }, this.#list, this.#note);
  #picks = box("picks");
  #send = iconButton("send", "Send", () => this.#submit(), { "data-variant": "primary" });
  // The second half of a double click on Send lands here.
  #stop = iconButton("stop", "Stop", ({ detail }) => detail < 2 && this.#halt(), { "data-variant": "secondary" });
  /** @type {Set<string>} */
  #picked = new Set();
  /** @type {Toolbox | undefined} */
  #toolbox;
  /** @type {Tool[]} */
  #matches = [];
  #active = 0;
  /** @type {Map<string, Draft>} */
  #drafts = new Map();
  #draft = new Draft("");
  /** @type {Set<Draft>} */
  #sending = new Set();
  #deeds;

  /** @param {Deeds} deeds */
  constructor(deeds) {
    this.#deeds = deeds;
    const tools = button([icon("tools"), "Tools"], () => this.#toggle(), QUIET);
    const bar = box("bar", tools, this.#picks, this.#send, this.#stop);
    this.node = htmlNode("fieldset", { class: "composer" }, this.#menu, this.input, bar);
    this.input.oninput = () => {
      this.#draft.write(this.input.value);
      this.#open(this.#query !== undefined);
    };
    for (const node of [this.input, this.#list]) {
      node.addEventListener("keydown", (event) => this.#key(/** @type {KeyboardEvent} */ (event)));
      node.onblur = ({ relatedTarget }) =>
        relatedTarget === this.input || relatedTarget === this.#list || this.#open(false);
    }
    // The focus stays in the input, which is what drives the list.
    for (const node of [tools, this.#menu]) node.onmousedown = (event) => event.preventDefault();
    this.running = false;
  }

  /** @param {boolean} on */
  set running(on) {
    if (this.node.querySelector(":focus") === (on ? this.#send : this.#stop)) this.input.focus();
    this.#send.hidden = on;
    this.#stop.hidden = !on;
  }

  /** @param {Toolbox | undefined} toolbox @param {boolean} hasModel */
  offer(toolbox, hasModel) {
    this.#toolbox = toolbox;
    this.input.placeholder = hasModel ? "Ask anything, or type / for tools" : "No model yet. Type / to run a tool";
    const userFirst = toolbox?.tools.filter((tool) => tool.userFirst && hasModel) ?? [];
    this.#picked = new Set(userFirst.map(({ id }) => id).filter((id) => this.#picked.has(id)));
    const switches = userFirst.map((tool) => this.#pick(tool));
    fill(this.#picks, switches);
    this.#filter();
  }

  /** Shows the draft of this name. Picks are for one message, so they do not come along. @param {string} name */
  useDraft(name) {
    this.#draft = this.#drafts.get(name) ?? new Draft(name);
    this.#drafts.set(name, this.#draft);
    this.#showDraft();
    this.#unpick();
    this.#open(false);
  }

  /** Moves the draft to a conversation that has just been made. @param {string} from @param {string} to */
  moveDraft(from, to) {
    const draft = this.#drafts.get(from) ?? new Draft(from);
    draft.rename(to);
    this.#drafts.set(to, draft).delete(from);
  }

  /** Takes a message out of the input if it did arrive. @param {string[]} keys */
  confirm(keys) {
    if (!this.#draft.confirm(keys)) return;
    this.#showDraft();
    this.#unpick();
  }

  /** Sends text other than the input's, with the tools that are picked. @param {string} text */
  async sendStarter(text) {
    if (await this.#deeds.send(text, [...this.#picked], newKey())) this.#unpick();
  }

  /** On a touch screen, the focus would bring up the keyboard. */
  focus() {
    if (!matchMedia("(pointer: coarse)").matches) this.input.focus({ preventScroll: true });
  }

  get #query() {
    return /^\/(\S*)$/.exec(this.input.value)?.[1].toLowerCase();
  }

  /** @param {Tool} tool */
  #pick({ id, title }) {
    const flip = () => {
      if (!this.#picked.delete(id)) this.#picked.add(id);
      node.ariaPressed = String(this.#picked.has(id));
    };
    const hint = "Let the agent use this tool for your next message";
    const node = button([title], flip, { "data-size": "sm", "aria-pressed": `${this.#picked.has(id)}`, title: hint });
    return node;
  }

  async #submit() {
    const [draft, text] = [this.#draft, this.input.value];
    if (!text.trim() || this.#sending.has(draft)) return;
    this.#sending.add(draft);
    draft.write(text);
    const key = draft.take();
    this.#showDraft();
    this.#open(false);
    if (!(await this.#deeds.send(text, [...this.#picked], key))) draft.giveBack();
    else if (draft.confirm([key]) && draft === this.#draft) this.#unpick();
    this.#showDraft();
    this.#sending.delete(draft);
  }

  #showDraft() {
    if (this.input.value !== this.#draft.text) this.input.value = this.#draft.text;
  }

  #unpick() {
    this.#picked.clear();
    for (const node of this.#picks.children) node.ariaPressed = "false";
  }

  #halt() {
    this.#deeds.stop();
    this.focus();
  }

  #toggle() {
    this.input.focus();
    if (this.#menu.hidden) this.#draft.write(this.input.value || "/");
    this.#showDraft();
    this.#open(!!this.#menu.hidden);
  }

  /** @param {boolean} on */
  #open(on) {
    if (on && this.#menu.hidden) this.#deeds.refreshTools();
    this.#menu.hidden = !on;
    this.#active = 0;
    this.#filter();
  }

  #filter() {
    const query = this.#query ?? "";
    const tools = this.#menu.hidden ? [] : listed(this.#toolbox);
    const found = tools.filter((tool) => `${tool.name} ${tool.title} ${tool.source}`.toLowerCase().includes(query));
    const isExact = (/** @type {Tool} */ tool) => Number(tool.name.toLowerCase() === query);
    this.#matches = found.sort((one, other) => isExact(other) - isExact(one)).slice(0, MAX_LISTED);
    this.#list.replaceChildren(...this.#matches.map((tool, at) => this.#option(tool, at)));
    this.#list.hidden = !found.length;
    const missing = this.#toolbox?.missing.map((name) => `${name} is unavailable for now.`) ?? ["Loading…"];
    const none = this.#toolbox && !found.length && (tools.length ? "No tool matches." : "This agent has no tools.");
    const more = found.length > MAX_LISTED && "Type more of a name to see the rest.";
    this.#note.textContent = [none, more, ...missing].filter(Boolean).join(" ");
    this.#mark(this.#active);
  }

  /** @param {Tool} tool @param {number} at */
  #option(tool, at) {
    const name = box("name", htmlNode("strong", {}, tool.title), htmlNode("code", {}, `/${tool.name}`));
    const node = htmlNode("div", { role: "option", id: `tool-${at}` }, name, box("muted", gist(tool.description)));
    node.onclick = () => this.#choose(tool);
    return node;
  }

  /** @param {number} wanted */
  #mark(wanted) {
    const options = [...this.#list.children];
    this.#active = (wanted + options.length) % (options.length || 1);
    for (const [at, option] of options.entries()) option.ariaSelected = String(at === this.#active);
    const active = options[this.#active];
    setAttributes(this.input, { "aria-activedescendant": active?.id, "aria-controls": active && "tools" });
    setAttributes(this.#list, { "aria-activedescendant": active?.id });
    active?.scrollIntoView({ block: "nearest" });
  }

  /** @param {Tool} tool */
  #choose(tool) {
    if (this.#query !== undefined) this.#draft.write("");
    this.#showDraft();
    this.#open(false);
    this.#deeds.choose(tool);
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    const [tool, isOpen] = [this.#matches[this.#active], !this.#menu.hidden];
    // Safari ends a composition before it reports the Enter that ended it.
    if (event.isComposing || event.keyCode === 229 || event.shiftKey) return;
    if (event.key === "Enter" && tool) this.#choose(tool);
    else if (event.key === "Enter") (this.#toolbox || !isOpen) && this.#submit();
    else if (event.key === "Escape" && isOpen) this.#toggle();
    else if (event.key === "ArrowDown" && tool) this.#mark(this.#active + 1);
    else if (event.key === "ArrowUp" && tool) this.#mark(this.#active - 1);
    else return;
    event.preventDefault();
  }
}
