// What an app prints. It goes to the server's standard error, less the app's secrets.
import { writeSync } from "node:fs";
import { Writable } from "node:stream";
import { inspect } from "node:util";

// Shorter text, such as the `}` of a key file, is in too much else to be hidden.
const SHORTEST = 4;
// No secret can be forgotten while a module may hold it, so a process that has met this many spellings ends.
const MOST = 10_000;

/** @type {Set<string>} */
const hidden = new Set();

export const hidesTooMany = () => hidden.size > MOST;

/** Hides each text and number in a value, also where it is JSON in a text. @param {unknown} value */
export function hideWithin(value) {
  if (typeof value === "object") for (const item of Object.values(value ?? {})) hideWithin(item);
  else if (typeof value !== "boolean" && value !== undefined) hide([String(value)]);
  if (typeof value === "string" && /^\s*[[{]/.test(value)) hideWithin(parsed(value));
}

/** @param {string} json */
export function parsed(json) {
  try {
    return JSON.parse(json);
  } catch {}
}

/** @param {string[]} secrets */
export function hide(secrets) {
  // `console.log` breaks a long value at its line ends.
  const pieces = secrets.flatMap((secret) => [secret, ...secret.split("\n").map((line) => line.trim())]);
  const forms = pieces.filter((piece) => piece.length >= SHORTEST).flatMap(spellings);
  for (const form of forms) hidden.add(form);
}

/** @param {string} text */
export function masked(text) {
  const found = [...hidden].filter((form) => text.includes(form)).sort((a, b) => b.length - a.length);
  return found.reduce((rest, form) => rest.replaceAll(form, "[secret]"), text);
}

/** @param {string} text */
function spellings(text) {
  const quoted = [JSON.stringify(text), inspect(text, { breakLength: Infinity, maxStringLength: null })];
  return [text, encodeURIComponent(text), ...quoted.map((each) => each.slice(1, -1))];
}

// Node's own streams would make the server's standard error non-blocking, since the two share it.
export const log = new Writable({
  write(chunk, _, done) {
    try {
      writeSync(2, masked(String(chunk)));
    } catch {}
    done();
  },
});
