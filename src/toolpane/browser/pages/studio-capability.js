import { alertNode, button, gist, iconButton } from "../chat/parts.js";
import { box, fill, freshId, htmlNode } from "../surface/dom.js";

/**
 * @import {Tool} from "../chat/composer.js"
 * @typedef {{ app?: string, url?: string, name?: string, headers?: Record<string, string | null>, confirm?: boolean, tools?: string[] | null, user_first?: string[] }} Capability
 * @typedef {{ tools: Tool[], problems: string[], unusable: string[], toConnect: string[] }} Found
 * @typedef {object} Deeds
 * @property {(capability: Capability) => Promise<Found>} probe
 * @property {(card: CapabilityCard) => void} connect
 * @property {(card: CapabilityCard) => void} remove
 * @property {() => void} changed
 */

const SMALL = { "data-size": "sm" };

/** @param {string} label @param {HTMLInputElement} input */
function field(label, input) {
  input.id = freshId();
  return box("field", htmlNode("label", { class: "label", for: input.id }, label), input);
}

/** @param {string} [value] */
const textInput = (value, attributes = {}) =>
  htmlNode("input", { class: "input", value, autocomplete: "off", spellcheck: "false", ...attributes });

/** @param {boolean} on @param {(on: boolean) => void} [changed] */
export function checkbox(on, changed, attributes = {}) {
  const node = htmlNode("input", { type: "checkbox", checked: on && "", ...attributes });
  node.oninput = () => changed?.(node.checked);
  return node;
}

/** One capability in the editor: where its tools come from, which were found, and how they are offered. */
export class CapabilityCard {
  #headers = box("stack");
  #found = htmlNode("div", { class: "stack", "aria-live": "polite" });
  #checks = 0;
  #given;
  #deeds;
  #url;
  #name;
  #confirm;
  #offered;
  #userFirst;

  /** @param {Capability} given @param {string} title @param {Deeds} deeds */
  constructor(given, title, deeds) {
    this.#given = given;
    this.#deeds = deeds;
    this.#url = textInput(given.url, { type: "url", required: "", placeholder: "https://mcp.example.com/mcp" });
    this.#name = textInput(given.name, { maxlength: 100 });
    this.#confirm = checkbox(given.confirm ?? true);
    this.#offered = given.tools ? new Set(given.tools) : null;
    this.#userFirst = new Set(given.user_first);
    const kind = htmlNode("span", { class: "badge", "data-variant": "secondary" }, given.app ? "App" : "Remote");
    const remove = iconButton("delete", `Remove ${title}`, () => deeds.remove(this));
    this.node = htmlNode(
      "div",
      { class: "card stack capability", role: "group", "aria-label": title },
      box("spread", box("inline", htmlNode("h3", {}, title), kind), remove),
      ...(given.app ? [] : this.#serverFields()),
      htmlNode("label", { class: "check" }, this.#confirm, "Ask the user before a tool changes data"),
      this.#found,
    );
    for (const [name, value] of Object.entries(given.headers ?? {})) this.#addHeader(name, value);
    if (given.app || given.url) this.check();
  }

  /** @returns {Capability} */
  get value() {
    const pairs = [...this.#headers.children].map((row) =>
      [...row.querySelectorAll("input")].map((each) => each.value.trim()),
    );
    // A header with no value keeps the one that is stored.
    const headers = Object.fromEntries(
      pairs.filter(([name, value]) => name || value).map(([name, value]) => [name, value || null]),
    );
    return {
      ...(this.#given.app ? { app: this.#given.app } : { url: this.#url.value.trim(), headers }),
      name: this.#name.value.trim(),
      confirm: this.#confirm.checked,
      tools: this.#offered && [...this.#offered],
      user_first: [...this.#userFirst],
    };
  }

  /** The server has the headers' values now, so the page need not. */
  saved() {
    for (const input of this.#headers.querySelectorAll("input"))
      if (input.type === "password" && input.value) Object.assign(input, { value: "", placeholder: "Stored" });
  }

  async check() {
    const check = ++this.#checks;
    this.#found.replaceChildren(htmlNode("p", { class: "muted" }, "Looking for tools…"));
    const failed = (/** @type {Error} */ error) => ({
      tools: [],
      problems: [error.message],
      unusable: [],
      toConnect: [],
    });
    const { tools, problems, unusable, toConnect } = await this.#deeds.probe(this.value).catch(failed);
    if (check !== this.#checks) return;
    if (problems.length) this.#found.replaceChildren(...problems.map((each) => alertNode(each, "error")));
    else this.#found.replaceChildren(toConnect.length ? this.#connectNote() : this.#toolList(tools));
    this.#found.append(...unusable.map((each) => alertNode(each, "warning")));
  }

  #serverFields() {
    this.#url.onchange = () => void (this.#url.validity.valid && this.check());
    const add = button(["Add header"], () => this.#addHeader("", "").querySelector("input")?.focus(), SMALL);
    const check = button(["Find tools"], () => this.#url.reportValidity() && this.check(), SMALL);
    const url = field("Server URL", this.#url);
    url.classList.add("roomy");
    return [box("form-row", url, field("Display name", this.#name)), this.#headers, box("inline", add, check)];
  }

  /** @param {string} name @param {string | null} value */
  #addHeader(name, value) {
    const secret = { type: "password", autocomplete: "new-password", placeholder: value === null ? "Stored" : "Value" };
    const remove = iconButton("delete", `Remove header ${name}`.trim(), () => {
      row.remove();
      this.#url.focus();
      this.#deeds.changed();
    });
    const row = box(
      "header",
      textInput(name, { "aria-label": "Header name", placeholder: "Authorization" }),
      textInput("", { "aria-label": "Header value", ...secret }),
      remove,
    );
    this.#headers.append(row);
    return row;
  }

  #connectNote() {
    const text = htmlNode(
      "p",
      {},
      "Each person connects their own account at this server. Connect yours to see its tools.",
    );
    const connect = button(["Save and connect"], () => this.#deeds.connect(this), SMALL);
    return box("alert stack", text, box("", connect));
  }

  /** @param {Tool[]} tools */
  #toolList(tools) {
    const summary = htmlNode("summary", {}, `${tools.length} tool${tools.length === 1 ? "" : "s"} found`);
    const rows = tools.map((tool) => this.#toolRow(tool, tools));
    return htmlNode(
      "details",
      { open: tools.length <= 5 && "" },
      summary,
      fill(htmlNode("ul", { class: "plain" }), rows),
    );
  }

  /** @param {Tool} shown @param {Tool[]} all */
  #toolRow({ tool, description, writes }, all) {
    const offered = checkbox(this.#offered?.has(tool) ?? true, (on) => {
      const chosen = this.#offered ?? new Set(all.map((each) => each.tool));
      chosen[on ? "add" : "delete"](tool);
      // With all of them ticked, those that the server adds later are offered too.
      this.#offered = all.every((each) => chosen.has(each.tool)) ? null : chosen;
    });
    const flip = (/** @type {boolean} */ on) => this.#userFirst[on ? "add" : "delete"](tool);
    const userFirst = checkbox(this.#userFirst.has(tool), flip, { "aria-label": `User-first: ${tool}` });
    const badge = writes ? htmlNode("span", { class: "badge", "data-variant": "warning" }, "Changes data") : "";
    return htmlNode(
      "li",
      {},
      box("inline", htmlNode("label", { class: "check" }, offered, htmlNode("code", {}, tool)), badge),
      htmlNode("label", { class: "check hint" }, userFirst, "User-first"),
      htmlNode("p", { class: "muted hint" }, gist(description)),
    );
  }
}
