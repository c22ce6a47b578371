// How Toolpane's own pages talk to it.
import { parseJson, writeJson } from "../surface/values.js";

const UNREACHABLE = "Cannot reach the server. Try again in a moment.";
export const NO_ANSWER = "The server did not answer, so this may or may not have been done. It is safe to try again.";

/** The JSON that the server put into the page. @returns {any} */
export const pageData = () => parseJson(document.getElementById("data")?.textContent ?? "null");

/** @param {string} path @param {RequestInit} [init] @returns {Promise<any>} */
export async function request(path, init) {
  const response = await fetch(path, { ...init, headers: { accept: "application/json", ...init?.headers } }).catch(
    // A network failure is a TypeError, in words that each browser chooses.
    (error) => Promise.reject(error instanceof TypeError ? new TypeError(UNREACHABLE) : error),
  );
  if (response.ok) return parseJson(await response.text());
  const unreadable = () => ({ error: `The server answered ${response.status}.` });
  const { error, errors, passkey } = await response.json().catch(unreadable);
  if (passkey) {
    const assertion = await (await import("./passkey.js")).signWithPasskey(passkey);
    return request(path, { ...init, headers: { ...init?.headers, "toolpane-passkey": assertion } });
  }
  throw Object.assign(new Error(error), { errors, status: response.status, final: response.status < 500 });
}

/** @param {string} path @param {object} [body] */
export const post = (path, body = {}) => request(path, { method: "POST", body: writeJson(body) });

/**
 * Makes a request that the server holds until there is news. A browser opens only six connections to one host,
 * so a tab in the background lets go of its own.
 * @param {(hiding: AbortSignal) => Promise<any>} send @returns {Promise<any>}
 */
export async function whileVisible(send) {
  while (true) {
    if (document.hidden)
      await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    const hiding = new AbortController();
    const abort = () => hiding.abort();
    document.addEventListener("visibilitychange", abort);
    try {
      return await send(hiding.signal);
    } catch (error) {
      if (!hiding.signal.aborted) throw error;
    } finally {
      document.removeEventListener("visibilitychange", abort);
    }
  }
}

/** @param {string} path @param {string} [seen] */
const longPoll = (path, seen) =>
  whileVisible((signal) => request(seen === undefined ? path : `${path}?seen=${encodeURIComponent(seen)}`, { signal }));

/** Calls `changed` with each new revision of what is at `path`. @param {string} path @param {string} seen @param {(news: any) => void} changed */
export async function keepFresh(path, seen, changed) {
  for (let revision = seen; ; ) {
    try {
      const news = await longPoll(path, revision);
      if (news.revision !== revision) changed(news);
      revision = news.revision;
    } catch (/** @type {any} */ error) {
      if (error.final) return location.reload();
      await new Promise((resume) => setTimeout(resume, 1000));
    }
  }
}

/** @type {import("../ask/element.js").AskChannel} */
export const pageChannel = {
  next: (id, seen) => longPoll(`/asks/${id}/view`, seen),
  answer: (id, componentId, dataModel, stage) => post(`/asks/${id}/answer`, { componentId, dataModel, stage }),
  act: (id, deed) => post(`/asks/${id}/${deed}`),
};
