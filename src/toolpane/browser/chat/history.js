import { box, htmlNode, textOrHide } from "../surface/dom.js";
import { button, QUIET } from "./parts.js";

/**
 * @import {Conversation} from "./server.js"
 * @typedef {object} Deeds
 * @property {(query: { search: string, before?: number }) => Promise<{ conversations: Conversation[], hasMore: boolean }>} read
 * @property {(id: string) => void} open
 * @property {(agentId: string) => string} nameOf The name to show for an agent, if any.
 */

const REFRESH_MILLISECONDS = 3000;
const TYPING_MILLISECONDS = 200;

/** @param {Conversation} conversation */
const isWaiting = ({ status, deferred }) => status === "waiting" || Object.keys(deferred ?? {}).length > 0;

/** @param {Date} at */
function dateOf(at) {
  const year = at.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  const text = at.toLocaleString(undefined, {
    year,
    month: "short",
    day: "numeric",
    hour: "numeric",
    minute: "2-digit",
  });
  return htmlNode("time", { datetime: at.toISOString() }, text);
}

/** The list of a person's conversations, the latest first. */
export class History {
  #search = htmlNode("input", { class: "input", type: "search", placeholder: "Search", maxlength: 200 });
  #list = htmlNode("ul");
  #note = htmlNode("p", { class: "muted", role: "status" });
  #more = button(["Show older"], () => this.load(this.#pages + 1), { ...QUIET, hidden: "" });
  node = htmlNode(
    "nav",
    { "aria-label": "Conversations" },
    this.#search,
    box("rows", this.#list, this.#note, this.#more),
  );
  /** @type {Map<string, { conversation: Conversation, node: HTMLLIElement }>} */
  #rows = new Map();
  /** @type {string | undefined} */
  #openId;
  #pages = 0;
  #loads = 0;
  #timer = 0;
  #deeds;

  /** @param {Deeds} deeds */
  constructor(deeds) {
    this.#deeds = deeds;
    this.#search.ariaLabel = "Search conversations";
    this.#search.oninput = () => {
      this.#pages = 1;
      this.#loadIn(TYPING_MILLISECONDS);
    };
  }

  /** Reads the list afresh, as far down as it is shown. */
  async load(pages = this.#pages || 1) {
    const [load, search] = [++this.#loads, this.#search.value];
    /** @type {Conversation[]} */
    const found = [];
    let hasMore = true;
    try {
      for (let page = 0; page < pages && hasMore; page++) {
        const read = await this.#deeds.read({ search, before: found.at(-1)?.updated_at });
        if (load !== this.#loads) return;
        found.push(...read.conversations);
        hasMore = read.hasMore;
      }
    } catch {
      if (load !== this.#loads) return;
      textOrHide(this.#note, "The list could not be read. Trying again…");
      return this.#loadIn(REFRESH_MILLISECONDS);
    }
    // The open conversation's own news may be later than this list.
    const open = search ? undefined : this.#rows.get(this.#openId ?? "")?.conversation;
    const kept = new Set([...found.map(({ id }) => id), open?.id]);
    for (const id of this.#rows.keys()) if (!kept.has(id)) this.#drop(id);
    for (const each of found) this.#put(each);
    this.#pages = pages;
    this.#more.hidden = !hasMore;
    this.#draw();
  }

  clear() {
    clearTimeout(this.#timer);
    this.#loads++;
    this.#pages = this.#timer = 0;
    this.#search.value = "";
    this.#more.hidden = this.#note.hidden = true;
    for (const id of this.#rows.keys()) this.#drop(id);
  }

  /** @param {Conversation} conversation */
  update(conversation) {
    if (this.#search.value && !this.#rows.has(conversation.id)) return;
    this.#put(conversation);
    this.#draw();
  }

  /** @param {string} [id] */
  mark(id) {
    this.#openId = id;
    this.#draw();
  }

  /** @param {string} id */
  remove(id) {
    this.#drop(id);
    this.#draw();
  }

  /** @param {string} id */
  #drop(id) {
    this.#rows.get(id)?.node.remove();
    this.#rows.delete(id);
  }

  /** @param {Conversation} conversation */
  #put(conversation) {
    const { id, title, agent_id, updated_at, revision } = conversation;
    const earlier = this.#rows.get(id);
    if (!title || (earlier && earlier.conversation.revision >= revision)) return;
    const row = earlier?.node.querySelector("button") ?? button([], () => this.#deeds.open(id), { class: "row" });
    const agent = this.#deeds.nameOf(agent_id);
    const about = htmlNode("span", { class: "source" }, dateOf(new Date(updated_at * 1000)), agent && ` · ${agent}`);
    const dot = isWaiting(conversation) && htmlNode("span", { class: "dot", role: "img", "aria-label": "(waiting)" });
    row.title = title;
    row.replaceChildren(htmlNode("span", { class: "title" }, title), about, dot || "");
    this.#rows.set(id, { conversation, node: earlier?.node ?? htmlNode("li", {}, row) });
  }

  #draw() {
    const rows = [...this.#rows.values()].sort((a, b) => b.conversation.updated_at - a.conversation.updated_at);
    for (const [at, { conversation, node }] of rows.entries()) {
      // A row that is moved loses the focus.
      if (this.#list.children[at] !== node) this.#list.insertBefore(node, this.#list.children[at]);
      /** @type {Element} */ (node.firstChild).ariaCurrent = conversation.id === this.#openId ? "true" : null;
    }
    const empty = this.#search.value ? "No conversation matches." : "Your conversations will be listed here.";
    if (this.#pages) textOrHide(this.#note, rows.length ? "" : empty);
    // Only the open conversation sends news, so the others are looked at for as long as one may change.
    const mayChange = (/** @type {Conversation} */ each) => each.status === "running" || isWaiting(each);
    if (!this.#timer && rows.some(({ conversation }) => conversation.id !== this.#openId && mayChange(conversation)))
      this.#loadIn(REFRESH_MILLISECONDS);
  }

  /** @param {number} milliseconds */
  #loadIn(milliseconds) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      this.#timer = 0;
      if (this.node.isConnected && !document.hidden) this.load();
    }, milliseconds);
  }
}
