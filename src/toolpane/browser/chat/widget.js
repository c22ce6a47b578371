// `<toolpane-chat agent="…" token-url="…">` on a page of another origin.
import { request } from "../pages/server.js";
import { ChatElement } from "./element.js";
import { ChatServer } from "./server.js";

class WidgetElement extends ChatElement {
  static observedAttributes = ["agent", "token", "token-url"];
  /** @type {Promise<string> | undefined} */
  #token;
  #hasStarted = false;

  connectedCallback() {
    super.connectedCallback();
    if (!this.#hasStarted) this.start(new ChatServer((path, init) => this.#send(path, init), "/chat"));
    this.#hasStarted = true;
  }

  /** The host page may have another visitor now. */
  attributeChangedCallback() {
    this.#token = undefined;
    if (this.#hasStarted) this.checkUser();
  }

  get signInUrl() {
    return this.getAttribute("sign-in-url");
  }

  /** A token is short-lived, so a refusal is tried once more with a new one. @type {import("./server.js").Send} */
  async #send(path, init) {
    const url = new URL(`../../widget/${this.getAttribute("agent")}${path}`, import.meta.url).href;
    for (let isLastTry = false; ; isLastTry = true) {
      this.#token ??= this.#newToken();
      const used = this.#token;
      try {
        const headers = { ...init?.headers, authorization: `Bearer ${await used}` };
        return await request(url, { ...init, credentials: "omit", headers });
      } catch (/** @type {any} */ error) {
        const needsToken = error.status === 401 || error.isHosts;
        if (needsToken && this.#token === used) this.#token = undefined;
        if (error.status !== 401) throw error;
        // The server's own words are for the host page's developer, who finds them in the response.
        if (isLastTry) throw Object.assign(error, { message: "Your session has ended. Reload the page to go on." });
      }
    }
  }

  async #newToken() {
    const url = this.getAttribute("token-url");
    const reply = url
      ? await request(url, { cache: "no-store" }).catch(() => null)
      : { token: this.getAttribute("token") };
    if (typeof reply?.token === "string" && reply.token) return reply.token;
    const cause = url ? `${url} gave no \`token\`` : "it has neither `token-url` nor `token`";
    throw Object.assign(new Error(`This chat could not sign you in: ${cause}.`), { isHosts: true });
  }
}

if (!customElements.get("toolpane-chat")) customElements.define("toolpane-chat", WidgetElement);
