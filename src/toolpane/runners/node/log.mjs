// What an app prints. It goes to the server's standard error, less the app's secrets.
import { writeSync } from "node:fs";
import { Writable } from "node:stream";
import { inspect } from "node:util";

// Shorter text, such as the `}` of a key file, is in too much else to be hidden.
const SHORTEST = 4;

/** The longest first. @type {string[]} */
let hidden = [];

/** @param {string[]} secrets */
export function hide(secrets) {
  // `console.log` breaks a long value at its line ends.
  const pieces = secrets.flatMap((secret) => [secret, ...secret.split("\n").map((line) => line.trim())]);
  const forms = pieces.filter((piece) => piece.length >= SHORTEST).flatMap(spellings);
  hidden = [...new Set(forms)].sort((a, b) => b.length - a.length);
}

/** @param {string} text */
export function masked(text) {
  return hidden.reduce((rest, form) => rest.replaceAll(form, "[secret]"), text);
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
