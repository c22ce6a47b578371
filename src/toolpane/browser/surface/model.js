import { isRecord, member } from "./values.js";

/** @param {any} value @returns {value is {path: string, default?: any}} */
export const isBinding = (value) => isRecord(value) && typeof value.path === "string";

/** The keys of an RFC 6901 pointer. @param {string} path */
const pointerKeys = (path) =>
  path
    ? path
        .replace(/^\//, "")
        .split("/")
        .map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"))
    : [];

/** A data model that copies what it changes, so neither the host's object nor a sent answer is altered. */
export class DataModel {
  #copies = new WeakSet();
  /** @type {{keys: string[], update: () => void}[]} */
  #watchers = [];
  /** @type {any} */
  #data;

  /** @param {any} data */
  constructor(data) {
    this.#data = isRecord(data) ? data : {};
  }

  /** @param {string} path */
  get(path) {
    return pointerKeys(path).reduce(member, this.#data);
  }

  /** @param {string} path @param {any} value */
  set(path, value) {
    const keys = pointerKeys(path);
    if (!keys.length || keys.includes("__proto__")) return;
    let parent = this.#writable(this.#data, "");
    this.#data = parent;
    keys.forEach((key, index) => {
      const next = keys[index + 1];
      parent[key] = next === undefined ? value : this.#writable(member(parent, key), next);
      parent = parent[key];
    });
    for (const watcher of this.#watchers) {
      if (watcher.keys.every((key, index) => key === (keys[index] ?? key))) watcher.update();
    }
  }

  /** Calls `update` after a write at, above or below `path`. @param {string} path @param {() => void} update */
  watch(path, update) {
    this.#watchers.push({ keys: pointerKeys(path), update });
  }

  snapshot() {
    this.#copies = new WeakSet();
    return this.#data;
  }

  /** A container of our own that can take `key`. @param {any} value @param {string} key @returns {any} */
  #writable(value, key) {
    const indexed = Array.isArray(value) && /^(0|[1-9]\d*)$/.test(key) && Number(key) <= value.length;
    if (this.#copies.has(value) && (indexed || isRecord(value))) return value;
    const copy = indexed ? [...value] : { ...(isRecord(value) && value) };
    this.#copies.add(copy);
    return copy;
  }
}
