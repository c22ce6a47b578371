// Props are untrusted JSON. These read them as the server does.
import { writeJson } from "./numbers.js";

/** @param {any} value @returns {value is Record<string, any>} */
export const isRecord = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** @param {any} value */
export const isBlank = (value) => value == null || (typeof value === "string" && !value.trim());

/** @param {any} value @returns {any[]} */
export const asList = (value) => (Array.isArray(value) ? value : []);

/** @param {any} value */
export const asFlag = (value) => !!value && value !== "false";

/** @param {any} value @returns {string} */
export const asText = (value) => (value && typeof value === "object" ? writeJson(value) : `${value ?? ""}`);

/** @param {any} value @returns {number | undefined} */
export function asNumber(value) {
  const number = typeof value === "bigint" || (typeof value === "string" && value.trim()) ? Number(value) : value;
  return Number.isFinite(number) ? number : undefined;
}

/** @param {number} value @param {number} low @param {number} high */
export const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

/** An own member only, so that `constructor` finds nothing. @param {any} parent @param {string} key */
export const member = (parent, key) =>
  parent && typeof parent === "object" && Object.prototype.propertyIsEnumerable.call(parent, key)
    ? parent[key]
    : undefined;

/** An id or an action's name. @param {any} value */
export const asName = (value) => (/string|number|bigint/.test(typeof value) ? `${value}` : "");
