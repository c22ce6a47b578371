// Runs a function of a workspace's Custom Code.

import { Console } from "node:console";
import { createRequire } from "node:module";
import { Writable } from "node:stream";
import { compileFunction } from "node:vm";
import { decode, encode } from "./json.mjs";

const FILE = "/app/code.cjs";
const IDENTIFIER = /^[\p{ID_Start}$_][\p{ID_Continue}$]*$/u;
const require = createRequire(FILE);

/** @param {string} source @param {Record<string, unknown>} parameters */
export async function runCode(source, parameters) {
  let printed = "";
  // What is printed may hold a secret, so it goes to the trace, which is masked, and not to the log.
  const trace = new Writable({
    write(chunk, _, done) {
      printed += chunk;
      done();
    },
  });
  const scope = Object.entries({ require, console: new Console(trace), ...parameters });
  const named = scope.filter(([name]) => IDENTIFIER.test(name));
  let value;
  try {
    // The inner function lets the code await, and declare a name that is also a parameter's.
    const names = named.map(([name]) => name);
    const run = compileFunction(`return (async () => {${source}\n})()`, names, { filename: FILE });
    value = await run(...named.map(([, each]) => each));
  } catch (error) {
    const line = error instanceof Error && error.stack?.match(/\/app\/code\.cjs:(\d+)/)?.[1];
    return { printed, failure: `failed${line ? ` on line ${line} of its code` : ""}: ${error}` };
  }
  try {
    return { printed, value: decode(encode(value)) };
  } catch (error) {
    return { printed, failure: `did not return JSON: ${error}` };
  }
}
