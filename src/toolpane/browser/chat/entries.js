import { AskElement, resultNode } from "../ask/element.js";
import { box, htmlNode } from "../surface/dom.js";
import { writeJson } from "../surface/values.js";
import { alertNode, button, icon } from "./parts.js";

/**
 * @typedef {object} Entry The server's `Entry`.
 * @property {number} number
 * @property {"user" | "assistant" | "call" | "notice"} kind
 * @property {string} status
 * @property {string} text
 * @property {string} delay
 * @property {boolean} is_sequel
 * @property {string[]} picked
 * @property {string} name
 * @property {string} title
 * @property {string} source
 * @property {string} app
 * @property {object} arguments
 * @property {string} call_id
 * @property {object | null} surface
 * @property {string[]} image_hosts
 *
 * @typedef {{ entry: Entry, html: string, ask: import("../ask/element.js").AskView | null }} Shown
 * @typedef {{ asks: import("../ask/element.js").AskChannel, connect: (app: string) => void, withdraw: () => void }} Reach
 */

/** An ask has a label of its own, and a call that went well needs none. @type {Record<string, string>} */
const CALL_STATES = {
  queued: "Queued",
  running: "Running…",
  deferred: "Continued below",
  failed: "Failed",
  cancelled: "Cancelled",
  interrupted: "Interrupted",
};

/** A conversation's entries, in order. Each keeps its node, so a change loses no focus, selection or typed text. */
export class Entries {
  node = htmlNode("div", { class: "entries", role: "log", "aria-label": "Conversation" });
  /** @type {Map<number, { node: HTMLElement, entry: Entry, update: (shown: Shown) => void }>} */
  #drawn = new Map();
  /** The entry that shows each ask. @type {Map<string, Shown>} */
  #asks = new Map();
  #highest = -1;
  #reach;

  /** @param {Reach} reach */
  constructor(reach) {
    this.#reach = reach;
  }

  /** @returns {Entry | undefined} */
  get last() {
    return this.#drawn.get(Number(this.node.lastElementChild?.getAttribute("data-number")))?.entry;
  }

  /** @param {Shown[]} entries @param {number[]} removed */
  update(entries, removed) {
    for (const number of removed) {
      this.#drawn.get(number)?.node.remove();
      this.#drawn.delete(number);
    }
    for (const shown of entries) {
      const drawn = this.#drawn.get(shown.entry.number) ?? this.#add(shown.entry);
      drawn.entry = shown.entry;
      drawn.node.dataset.status = shown.entry.status;
      drawn.update(shown);
      if (shown.ask) this.#showOnce(shown.ask.id, shown);
    }
  }

  /** A later entry takes an ask over from a call that was deferred. @param {string} id @param {Shown} shown */
  #showOnce(id, shown) {
    const earlier = this.#asks.get(id)?.entry;
    this.#asks.set(id, shown);
    if (!earlier || earlier.number === shown.entry.number) return;
    this.#drawn.get(earlier.number)?.update({ entry: { ...earlier, text: "" }, html: "", ask: null });
  }

  /** @param {Entry} entry */
  #add(entry) {
    const { number, kind } = entry;
    const node = htmlNode("div", { class: kind, "data-number": number });
    const later = number < this.#highest ? [...this.#drawn.keys()].filter((each) => each > number) : [];
    this.node.insertBefore(node, this.#drawn.get(Math.min(...later))?.node ?? null);
    this.#highest = Math.max(this.#highest, number);
    const drawn = { node, entry, update: DRAWERS[kind](node, this.#reach) };
    this.#drawn.set(number, drawn);
    return drawn;
  }
}

/** @type {Record<Entry["kind"], (node: HTMLElement, reach: Reach) => (shown: Shown) => void>} */
const DRAWERS = {
  user:
    (node) =>
    ({ entry }) => {
      const picked = entry.picked.map((id) => htmlNode("span", { class: "badge" }, id.slice(id.indexOf("/") + 1)));
      node.replaceChildren(box("bubble", entry.text), ...picked);
    },
  assistant:
    (node) =>
    ({ entry, html }) => {
      node.ariaBusy = String(entry.status === "running");
      // The server made this from the model's Markdown, with all of its HTML escaped.
      node.innerHTML = html;
      if (entry.delay) node.append(htmlNode("p", { class: "muted" }, entry.delay));
      if (entry.status === "cancelled") node.append(htmlNode("p", { class: "muted" }, "This reply was cut short."));
    },
  notice:
    (node) =>
    ({ entry }) =>
      node.replaceChildren(alertNode(entry.text, entry.status === "failed" && "error")),
  call: drawCall,
};

/** @param {HTMLElement} node @param {Reach} reach */
function drawCall(node, reach) {
  const [summary, inside, outcome] = [htmlNode("summary"), box("inside"), box("outcome")];
  node.append(htmlNode("details", {}, summary, inside), outcome);
  let showing = "";
  return (/** @type {Shown} */ shown) => {
    const { entry, ask } = shown;
    summary.replaceChildren(
      icon("chevron"),
      htmlNode("span", { class: "title" }, entry.is_sequel ? `Outcome of ${entry.title}` : entry.title),
      htmlNode("span", { class: "source" }, entry.source),
      htmlNode("span", { class: "state" }, (!ask && CALL_STATES[entry.status]) || ""),
    );
    inside.replaceChildren(...fact(`Arguments of ${entry.name}`, writeJson(entry.arguments, 2)));
    if (entry.text) inside.append(...fact("Result", entry.text));
    const wanted = entry.status === "connect" || !ask ? entry.status : ask.id;
    if (wanted !== showing) outcome.replaceChildren(outcomeOf(shown, reach));
    showing = wanted;
  };
}

/** @param {string} label @param {string} text */
const fact = (label, text) => [htmlNode("p", { class: "muted" }, label), htmlNode("pre", { tabindex: 0 }, text)];

/** @param {Shown} shown @param {Reach} reach */
function outcomeOf({ entry, ask }, reach) {
  if (entry.status === "connect") return connectCard(entry, reach);
  if (ask) return new AskElement(reach.asks, ask.id, ask);
  // No model will put into words the result of a tool that the person ran.
  if (!entry.surface && (entry.call_id || !entry.text)) return "";
  return resultNode({ text: entry.text, surface: entry.surface, isError: entry.status !== "done" }, entry.image_hosts);
}

/** @param {Entry} entry @param {Reach} reach */
function connectCard({ source, app }, reach) {
  const about = htmlNode("p", { class: "muted" }, "Sign in there, and the agent goes on where it left off.");
  const connect = button(["Connect"], () => reach.connect(app), { "data-variant": "primary" });
  const buttons = box("buttons", button(["Withdraw"], reach.withdraw, { "data-variant": "ghost" }), connect);
  return box("card connect", box("", htmlNode("strong", {}, `${source} needs your account`), about), buttons);
}
