import { asList, asText, isRecord } from "./values.js";

/** @typedef {Record<string, any>} Spec */
/** @typedef {{spec: Spec, id: string, parent?: Place, tab?: number, depth: number}} Place */

/** @param {any} id */
export const asId = (id) => (typeof id === "object" ? "" : asText(id));

/** @param {Spec} spec */
export const declaredTabs = (spec) => (spec.component === "Tabs" ? asList(spec.tabs).filter(isRecord) : []);

/** @param {Spec} spec @returns {{id: string, tab?: number}[]} */
const listedChildren = (spec) => [
  ...declaredTabs(spec).flatMap(({ children }, tab) => asList(children).map((id) => ({ id: asId(id), tab }))),
  ...asList(spec.children).map((id) => ({ id: asId(id) })),
];

/** Each component once, parents first. No recursion: a chain may be thousands deep. @param {any} components */
export function drawingOrder(components) {
  /** @type {Map<string | Spec, Spec>} */
  const waiting = new Map();
  for (const spec of asList(components).filter(isRecord)) {
    const key = asId(spec.id) || spec;
    if (!waiting.has(key)) waiting.set(key, spec);
  }
  const listed = new Set([...waiting.values()].flatMap(listedChildren).map(({ id }) => id));
  const keys = [...waiting.keys()];
  const roots = keys.filter((key) => typeof key !== "string" || !listed.has(key));
  /** @type {{id: string | Spec, parent?: Place, tab?: number}[]} */
  const stack = [...roots, ...keys].map((id) => ({ id })).reverse();
  /** @type {Place[]} */
  const places = [];
  for (let next = stack.pop(); next; next = stack.pop()) {
    const spec = waiting.get(next.id);
    if (!spec) continue;
    waiting.delete(next.id);
    const parent = { ...next, spec, id: asId(next.id), depth: (next.parent?.depth ?? 0) + 1 };
    places.push(parent);
    for (const child of listedChildren(spec).reverse()) stack.push({ ...child, parent });
  }
  return places;
}
