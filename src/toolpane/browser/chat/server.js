import { request, whileVisible } from "../pages/server.js";
import { writeJson } from "../surface/values.js";

/**
 * @typedef {import("../ask/element.js").AskView} AskView
 * @typedef {{ id: string, agent_id: string, title: string, status: string, revision: number, updated_at: number }} Conversation
 * @typedef {{ conversation: Conversation, entries: import("./entries.js").Shown[], removed: number[], asks: Record<string, AskView | null> }} News
 * @typedef {(path: string, init?: RequestInit) => Promise<any>} Send
 */

const RETRY_MILLISECONDS = 1000;

/** How a chat reaches the server: as a member, or as a widget's visitor. */
export class ChatServer {
  #send;
  #root;

  /** @param {Send} send @param {string} root The path of the chat's own routes. */
  constructor(send, root) {
    this.#send = send;
    this.#root = root;
  }

  /** @param {string} site */
  static forMember = (site) => new ChatServer(request, `/sites/${site}/chat`);

  /** @param {string} path @param {Record<string, any>} [query] @param {AbortSignal} [signal] */
  get(path, query = {}, signal = undefined) {
    const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== ""));
    return this.#send(`${this.#root}${path}?${given}`, { signal });
  }

  /** @param {string} path @param {object} [body] */
  post = (path, body = {}) => this.#send(this.#root + path, { method: "POST", body: writeJson(body) });

  /** @param {string} path @param {object} [body] @returns {Promise<AskView>} */
  ask = (path, body) => this.#send(`/asks/${path}`, body && { method: "POST", body: writeJson(body) });

  /** Sends the person to a remote server's sign-in page, from which they come back to this one. @param {string} app */
  async connect(app) {
    location.assign((await this.post("/connect", { app, back: location.pathname + location.search })).url);
  }
}

/** Follows a conversation and all of its open asks over one connection. It is those asks' `AskChannel`. */
export class Feed {
  #server;
  #isClosed = false;
  #poll = new AbortController();
  /** @type {Map<string, { seen: string, resolve: (view: AskView) => void, reject: (error: Error) => void }>} */
  #followed = new Map();

  /** @param {ChatServer} server @param {string} id */
  constructor(server, id) {
    this.#server = server;
    this.id = id;
  }

  /** @param {(news: News) => void} heard @param {(error: any) => void} failed */
  async follow(heard, failed) {
    for (let seen = -1, isLost = false; !this.#isClosed; ) {
      this.#poll = new AbortController();
      const { signal } = this.#poll;
      // After a failure the first reply must come at once, to say that the server is back.
      const query = { seen: isLost ? Math.max(seen - 1, -1) : seen, asks: this.#revisions() };
      try {
        /** @type {News} */
        const news = await whileVisible((hiding) =>
          this.#server.get(`/conversations/${this.id}`, query, AbortSignal.any([signal, hiding])),
        );
        if (this.#isClosed) return;
        [seen, isLost] = [news.conversation.revision, false];
        this.#deliver(news.asks);
        heard(news);
        // The asks that were just drawn say what they have seen, and the next request takes that along.
        await pause(0);
      } catch (/** @type {any} */ error) {
        if (signal.aborted) continue;
        failed(error);
        if (error.final && error.status !== 429) return;
        isLost = true;
        await pause(RETRY_MILLISECONDS);
      }
    }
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
  answer = (id, componentId, dataModel, stage) => this.#server.ask(`${id}/answer`, { componentId, dataModel, stage });

  /** @param {string} id @param {string} deed */
  act = (id, deed) => this.#server.ask(`${id}/${deed}`, {});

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

/** @param {number} milliseconds */
const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));
