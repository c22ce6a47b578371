import { asFlag, asList, asName, asNumber, asText, clamp, isRecord, member } from "./values.js";

/** @param {any} value @returns {value is {path: string, default?: any}} */
export const isBinding = (value) => isRecord(value) && typeof value.path === "string";

/** The keys of an RFC 6901 pointer. What is not one leads nowhere. @param {string} path */
export function pointerKeys(path) {
  const [first, ...keys] = path.split("/").map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
  return first || keys.length > 64 ? ["__proto__"] : keys;
}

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

  /** @param {any} value */
  resolve(value) {
    return isBinding(value) ? (this.get(value.path) ?? value.default) : value;
  }

  /** @param {string} path @param {any} value */
  set(path, value) {
    const keys = pointerKeys(path);
    if (keys.includes("__proto__") || value === this.get(path)) return;
    this.#data = this.#own(this.#data);
    let parent = this.#data;
    for (const [index, key] of keys.entries()) {
      // A list takes only an index near its end.
      if (Array.isArray(parent) && key !== `${clamp(Math.floor(+key) || 0, 0, parent.length + 100)}`) return;
      parent[key] = index + 1 < keys.length ? this.#own(member(parent, key)) : value;
      parent = parent[key];
    }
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

  /** @param {any} value */
  #own(value) {
    if (this.#copies.has(value)) return value;
    const copy = Array.isArray(value) ? [...value] : { ...(isRecord(value) && value) };
    this.#copies.add(copy);
    return copy;
  }
}

/**
 * What a component's function returns. `update` runs at first, and after each write to a path that it is bound to.
 * @typedef {object} Drawing
 * @property {HTMLElement} node
 * @property {() => void} update
 * @property {(child: Part) => HTMLElement} [slot] Where a child goes. Without it, children follow the node.
 */
/** @typedef {(part: Part) => Drawing} Draw */

/** One component's props, resolved against the data model. */
export class Part {
  /** @param {Omit<Place, "depth">} place @param {import("./element.js").View} view */
  constructor({ spec, id, tab }, view, depth = 0) {
    /** How many inputs hold it. */
    this.depth = depth;
    this.spec = spec;
    this.id = id;
    this.tab = tab;
    this.view = view;
  }

  /** The first of these aliases that is given, unresolved. @param {string[]} names */
  given(...names) {
    return names.map((name) => this.spec[name]).find((value) => value != null);
  }

  /** @param {string[]} names */
  value(...names) {
    return this.view.model.resolve(this.given(...names));
  }

  /** @param {string[]} names */
  text(...names) {
    return asText(this.value(...names));
  }

  /** @param {string} name */
  number(name) {
    return asNumber(this.value(name));
  }

  /** @param {string} name */
  flag(name, fallback = false) {
    return asFlag(this.value(name) ?? fallback);
  }

  /** Where an input has its value, unresolved. */
  get binding() {
    const kind = asText(this.spec.component);
    return this.given(/CheckBox|Switch/.test(kind) ? "checked" : "value", kind.startsWith("Text") ? "text" : "value");
  }

  get disabled() {
    return !this.view.live || this.flag("disabled");
  }
}

/** @typedef {Record<string, any>} Spec */
/** @typedef {{spec: Spec, id: string, parent?: Place, tab?: Spec, depth: number}} Place */

/** Each component once, parents first. No recursion: a chain may be thousands deep. @param {any} components @param {DataModel} model */
export function drawingOrder(components, model) {
  /** @type {Map<string | Spec, Spec>} */
  const waiting = new Map();
  for (const spec of asList(components).filter(isRecord)) {
    const key = asName(spec.id) || spec;
    if (!waiting.has(key)) waiting.set(key, spec);
  }
  // Many components may be bound to one long list, so each list is read once.
  const unread = new Map();
  /** @param {any} value */
  function once(value) {
    const list = asList(model.resolve(value));
    if (!unread.has(list)) unread.set(list, list.values());
    return unread.get(list);
  }
  /** @param {Spec} spec @returns {Generator<[string | Spec, Spec?]>} */
  function* children(spec) {
    for (const tab of once(spec.component === "Tabs" && spec.tabs)) {
      for (const id of once(tab?.children)) yield [asName(id), tab];
    }
    for (const id of once(spec.children)) yield [asName(id)];
  }

  const listed = new Set([...waiting.values()].flatMap((spec) => [...children(spec)].map(([id]) => id)));
  const keys = [...waiting.keys()];
  unread.clear();
  /** @type {{parent?: Place, rest: Iterator<any[]>}[]} */
  const stack = [{ rest: [...keys.filter((key) => !listed.has(key)), ...keys].map((key) => [key]).values() }];
  /** @type {Place[]} */
  const places = [];
  while (stack.length) {
    const { parent, rest } = stack[stack.length - 1];
    const { done, value: [key, tab] = [] } = rest.next();
    if (done) stack.pop();
    const spec = waiting.get(key);
    if (!spec) continue;
    waiting.delete(key);
    const place = { spec, id: asName(key), parent, tab, depth: stack.length };
    places.push(place);
    stack.push({ parent: place, rest: children(spec) });
  }
  return places;
}
