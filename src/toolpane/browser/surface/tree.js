import { asList, asName, isRecord } from "./values.js";

/** @typedef {Record<string, any>} Spec */
/** @typedef {{spec: Spec, id: string, parent?: Place, tab?: Spec, depth: number}} Place */

/** Each component once, parents first. No recursion: a chain may be thousands deep. @param {any} components @param {import("./model.js").DataModel} model */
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
