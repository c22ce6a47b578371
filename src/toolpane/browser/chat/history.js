import { htmlNode } from "../surface/dom.js";
import { button, QUIET } from "./parts.js";

/** @import {Conversation} from "./server.js" */

/** The list of a person's conversations, the latest first. */
export class History {
  #list = htmlNode("ul");
  #empty = htmlNode("p", { class: "muted" }, "Your conversations will be listed here.");
  #more = button(["Show older"], () => this.load(), { ...QUIET, hidden: "" });
  node = htmlNode("nav", { "aria-label": "Conversations" }, this.#list, this.#empty, this.#more);
  /** @type {Map<string, HTMLLIElement>} */
  #rows = new Map();
  /** @type {number | undefined} */
  #oldest;
  #read;
  #open;

  /**
   * @param {(before?: number) => Promise<{ conversations: Conversation[], hasMore: boolean } | undefined>} read
   * @param {(id: string) => void} open
   */
  constructor(read, open) {
    this.#read = read;
    this.#open = open;
  }

  async load() {
    const page = await this.#read(this.#oldest);
    if (!page) return;
    for (const each of page.conversations) if (each.title && !this.has(each.id)) this.#list.append(this.#row(each));
    this.#oldest = page.conversations.at(-1)?.updated_at;
    this.#more.hidden = !page.hasMore;
  }

  /** @param {string} id */
  has = (id) => this.#rows.has(id);

  /** @param {Conversation} conversation */
  update(conversation) {
    if (!conversation.title) return;
    const row = this.#row(conversation);
    const isLatest = conversation.updated_at > Number(this.#list.firstElementChild?.getAttribute("data-at") ?? 0);
    if (row !== this.#list.firstChild && (isLatest || !row.parentNode)) this.#list.prepend(row);
    this.mark(conversation.id);
  }

  /** @param {string} [id] */
  mark(id) {
    this.#list.querySelector("[aria-current]")?.removeAttribute("aria-current");
    const node = this.#rows.get(id ?? "")?.firstElementChild;
    node?.setAttribute("aria-current", "true");
  }

  /** @param {string} id */
  remove(id) {
    this.#rows.get(id)?.remove();
    this.#rows.delete(id);
  }

  /** @param {Conversation} conversation */
  #row({ id, title, status, updated_at }) {
    const fresh = () => button([], () => this.#open(id), { class: "row", title });
    const row = this.#rows.get(id) ?? htmlNode("li", {}, fresh());
    const waits = status === "waiting" && htmlNode("span", { class: "dot", role: "img", "aria-label": "(waiting)" });
    row.firstElementChild?.replaceChildren(htmlNode("span", { class: "title" }, title), waits || "");
    row.dataset.at = String(updated_at);
    this.#rows.set(id, row);
    return row;
  }
}
