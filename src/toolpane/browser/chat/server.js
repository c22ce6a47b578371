import { request, whileVisible } from "../pages/server.js";
import { writeJson } from "../surface/values.js";

/**
 * @typedef {import("../ask/element.js").AskView} AskView
 * @typedef {{ id: string, agent_id: string, title: string, status: string, revision: number, updated_at: number, deferred: object | null }} Conversation
 * @typedef {{ conversation: Conversation, entries: import("./entries.js").Shown[], removed: number[], asks: Record<string, AskView | null>, keys: string[] }} News
 * @typedef {(path: string, init?: RequestInit) => Promise<any>} Send
 */

/** How long to wait before a request is made again. @param {number} failures */
export const backoff = (failures) => Math.min(1000 * failures, 5000);

/** Whether a request may work if it is made again, at once or when the person has signed in. @param {any} error */
export const mayPass = (error) => !error.final || [401, 412, 429].includes(error.status);

/** How a chat reaches the server: as a member, or as a widget's visitor. */
export class ChatServer {
  /** The person whose chat is shown. The server refuses a request with 412 if someone else is signed in. */
  user = "";
  /** Hears of each request that is refused because nobody, or someone else, is signed in. @type {(error: any) => void} */
  onStranger = () => {};
  #send;
  #root;

  /** @param {Send} send @param {string} root The path of the chat's own routes. */
  constructor(send, root) {
    this.#send = send;
    this.#root = root;
  }

  /** @param {string} site */
  static forMember = (site) => new ChatServer(request, `/sites/${site}/chat`);

  /** Asks about the chat of whoever is signed in now. */
  about = () => this.#send(this.#root);

  /** @param {string} path @param {Record<string, any>} [query] @param {AbortSignal} [signal] */
  get(path, query = {}, signal = undefined) {
    const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== ""));
    return this.#request(`${this.#root}${path}?${given}`, { signal });
  }

  /** @param {string} path @param {object} [body] */
  post = (path, body = {}) => this.#request(this.#root + path, { method: "POST", body: writeJson(body) });

  /** @param {string} path @param {object} [body] @returns {Promise<AskView>} */
  ask = (path, body) => this.#request(`/asks/${path}`, body && { method: "POST", body: writeJson(body) });

  /** Sends the person to a remote server's sign-in page, from which they come back to this one. @param {string} app */
  async connect(app) {
    location.assign((await this.post("/connect", { app, back: location.pathname + location.search })).url);
  }

  /** What comes back for an earlier person is thrown away, as an error with `isStale`. @type {Send} */
  async #request(path, init) {
    const { user } = this;
    if (!user) return this.#send(path, init);
    const [sent] = await Promise.allSettled([this.#send(path, { ...init, headers: { "toolpane-user": user } })]);
    if (user !== this.user) throw Object.assign(new Error("Someone else is signed in now."), { isStale: true });
    if (sent.status === "fulfilled") return sent.value;
    if ([401, 412].includes(sent.reason.status)) this.onStranger(sent.reason);
    throw sent.reason;
  }
}

/** Follows a conversation and all of its open asks over one connection. It is those asks' `AskChannel`. */
export class Feed {
  #server;
  #isClosed = false;
  #poll = new AbortController();
  #wait = new AbortController();
  /** @type {Map<string, { seen: string, resolve: (view: AskView) => void, reject: (error: Error) => void }>} */
  #followed = new Map();

  /** @param {ChatServer} server @param {string} id */
  constructor(server, id) {
    this.#server = server;
    this.id = id;
  }

  /** @param {(news: News) => void} heard @param {(error: any) => void} failed */
  async follow(heard, failed) {
    for (let seen = -1, failures = 0; !this.#isClosed; ) {
      this.#poll = new AbortController();
      const { signal } = this.#poll;
      // After a failure the first reply must come at once, to say that the server is back.
      const query = { seen: failures ? Math.max(seen - 1, -1) : seen, asks: this.#revisions() };
      try {
        /** @type {News} */
        const news = await whileVisible((hiding) =>
          this.#server.get(`/conversations/${this.id}`, query, AbortSignal.any([signal, hiding])),
        );
        if (this.#isClosed) return;
        [seen, failures] = [news.conversation.revision, 0];
        this.#deliver(news.asks);
        heard(news);
        // The asks that were just drawn say what they have seen, and the next request takes that along.
        await pause(0);
      } catch (/** @type {any} */ error) {
        if (signal.aborted) continue;
        failed(error);
        if (!mayPass(error)) return;
        this.#wait = new AbortController();
        await pause(backoff(++failures), this.#wait.signal);
      }
    }
  }

  /** Asks again at once, if it is waiting after a failure. */
  hurry() {
    this.#wait.abort();
  }

  close() {
    this.#isClosed = true;
    this.#poll.abort();
  }

  /** @param {string} id @param {string} [seen] @returns {Promise<AskView>} */
  next(id, seen) {
    if (seen === undefined) return this.#server.ask(`${id}/view`);
    this.#poll.abort();
    return new Promise((resolve, reject) => this.#followed.set(id, { seen, resolve, reject }));
  }

  /** @param {string} id @param {string} componentId @param {object} dataModel @param {number} [stage] */
  answer = (id, componentId, dataModel, stage) => this.#press(`${id}/answer`, { componentId, dataModel, stage });

  /** @param {string} id @param {string} deed */
  act = (id, deed) => this.#press(`${id}/${deed}`, {});

  /** If the person is signed out, the feed asks anew, so that it says so and notices when they are back. @param {string} path @param {object} body */
  #press(path, body) {
    return this.#server.ask(path, body).catch((error) => {
      if (error.status === 401 || error.isHosts) this.#poll.abort();
      throw error;
    });
  }

  #revisions() {
    return [...this.#followed].map(([id, { seen }]) => `${id}:${seen}`).join(",");
  }

  /** @param {News["asks"]} views */
  #deliver(views) {
    for (const [id, view] of Object.entries(views)) {
      if (view) this.#followed.get(id)?.resolve(view);
      else this.#followed.get(id)?.reject(Object.assign(new Error("This request has been deleted."), { final: true }));
      this.#followed.delete(id);
    }
  }
}

/** @param {number} milliseconds @param {AbortSignal} [signal] Ends the pause early. */
export const pause = (milliseconds, signal) =>
  new Promise((resume) => {
    setTimeout(resume, milliseconds);
    signal?.addEventListener("abort", resume);
  });
