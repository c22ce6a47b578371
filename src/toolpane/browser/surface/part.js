import { isBinding } from "./model.js";
import { asFlag, asNumber, asText } from "./values.js";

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
  /** @param {import("./tree.js").Place} place @param {import("./view.js").View} view */
  constructor({ spec, id, tab }, view) {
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
    const value = this.given(...names);
    if (!isBinding(value)) return value;
    const bound = this.view.model.get(value.path);
    return bound === undefined ? value.default : bound;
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

  get disabled() {
    return !this.view.live || this.flag("disabled");
  }
}
