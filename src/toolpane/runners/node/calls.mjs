// The call that is running, and what it asks of the server.

import { AsyncLocalStorage } from "node:async_hooks";
import { send } from "./channel.mjs";
import { encode } from "./json.mjs";
import { hideWithin, parsed } from "./log.mjs";

/**
 * @typedef {object} Call
 * @property {string} moduleKey
 * @property {number} deadline In seconds since the epoch.
 * @property {boolean} hasEnded
 * @property {string} [id]
 *
 * @typedef {{status: number, status_text: string, headers: [string, string][], body: string, url: string}} Reply
 */

// Code finds its call here, so what an earlier call left behind can never act for a later one's user.
/** @type {AsyncLocalStorage<Call>} */
export const calls = new AsyncLocalStorage();

/** @type {Map<number, (reply: Reply | string) => void>} */
export const unanswered = new Map();

/** The requests to the store that are under way. @type {Set<Promise<unknown>>} */
export const storing = new Set();

const BODILESS = [204, 205, 304];
let count = 0;

/** The server's refusals are written for the caller, who gets them if the handler lets them through. */
class ToolError extends Error {
  name = "ToolError";
}

/** @param {number} number @param {Reply | string} reply */
export function answer(number, reply) {
  unanswered.get(number)?.(reply);
  unanswered.delete(number);
}

/** @param {number} done @param {number} [total] @param {string} [message] */
export function progress(done, total, message) {
  if (calls.getStore()?.hasEnded === false)
    send("q", encode([0, { target: { type: "" }, progress: [done, total, message] }]));
}

/** @param {{type: string}} target @param {string} path @param {RequestInit} [init] */
export async function request(target, path, init = {}) {
  const { method = "GET", redirect, signal } = init;
  const headers = new Headers(init.headers);
  const body = typeof init.body === "string" && headers.has("content-type") ? init.body : await bytesOf(init, headers);
  const content = body && Buffer.from(body).toString("base64");
  const fields = { target, path, method: method.toUpperCase(), redirect, body: content };
  const isSecret = target.type === "kvs" && path.includes("secret/");
  if (isSecret && body) hideWithin(parsed(Buffer.from(body).toString())?.value);
  const pending = exchange({ ...fields, headers: Object.fromEntries(headers) }, signal);
  if (target.type === "kvs") storing.add(pending);
  const reply = await pending.finally(() => storing.delete(pending));
  if (typeof reply === "string") throw new ToolError(reply);
  const received = BODILESS.includes(reply.status) ? null : Buffer.from(reply.body, "base64");
  if (isSecret && received) hideWithin(parsed(received.toString())?.value);
  const response = new Response(received, { ...reply, statusText: reply.status_text });
  return Object.defineProperty(response, "url", { value: reply.url });
}

/** @type {typeof globalThis.fetch} */
export async function fetch(input, init) {
  const { url, method, headers, body, redirect, signal } = new Request(input, init);
  return request({ type: "fetch" }, url, { method, headers, body, redirect, signal });
}

/** @param {RequestInit} init @param {Headers} headers */
async function bytesOf({ body }, headers) {
  if (body === undefined || body === null) return null;
  const encoded = new Response(body);
  const type = encoded.headers.get("content-type");
  if (type && !headers.has("content-type")) headers.set("content-type", type);
  return new Uint8Array(await encoded.arrayBuffer());
}

/** @param {object} message @param {AbortSignal | null} [signal] @returns {Promise<Reply | string>} */
function exchange(message, signal) {
  if (calls.getStore()?.hasEnded !== false) throw new Error("The call that this code belongs to has ended.");
  signal?.throwIfAborted();
  const number = ++count;
  return new Promise((resolve, reject) => {
    unanswered.set(number, resolve);
    signal?.addEventListener("abort", () => unanswered.delete(number) && reject(signal.reason), { once: true });
    send("q", encode([number, message]));
  });
}
