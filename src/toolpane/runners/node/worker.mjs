// A process of the pool. It serves one version for one site, one call at a time.
//
// From the server: s(etup), b(undle), a call of a h(andler) or of custom c(ode), and the a(nswer) to a request.
// To the server: r(eady), a re(q)uest, that a call took l(ong) or left this process s(pent), and
// a call's v(alue) or e(rror).

import { setImmediate } from "node:timers";
import { inspect } from "node:util";
import { answer, calls, fetch, storing, unanswered } from "./calls.mjs";
import { listen, send, takeTicket } from "./channel.mjs";
import { runCode } from "./code.mjs";
import { App } from "./forge.mjs";
import { encode, encodeResult } from "./json.mjs";
import { hide, hidesTooMany, log, masked } from "./log.mjs";

/** @typedef {import("./calls.mjs").Call} Call */

const QUICK_MILLISECONDS = 2;
const { now } = Date;

/** @type {import("./forge.mjs").Setup} */
let setup;
/** @type {App} */
let app;
/** @type {Call | undefined} */
let current;
let isBroken = false;
let isBusy = false;
let begunAt = 0;

/** The calls that have arrived, with their numbers. @type {[number, string, any][]} */
const inbox = [];
let arrived = 0;
let ticket = 0;

/** @param {string} kind @param {any} message */
function receive(kind, message) {
  if (kind === "h" || kind === "c") {
    inbox.push([++arrived, kind, message]);
    beginNext();
  } else if (kind === "a") {
    answer(message[0], message[1]);
  } else if (kind === "b") {
    app = new App(setup, message);
  } else {
    setup = message;
    Object.assign(process.env, setup.variables, setup.secrets);
    hide(Object.values(setup.secrets));
  }
}

function beginNext() {
  while (!isBusy && inbox.length) {
    const [number, kind, message] = /** @type {[number, string, any]} */ (inbox.shift());
    ticket ||= takeTicket();
    if (ticket !== number) continue;
    [ticket, isBusy, begunAt] = [0, true, now()];
    if (kind === "c") {
      begin({ moduleKey: "", deadline: 0, hasEnded: false }, () => runCode(message[0], message[1]));
    } else {
      const [key, payload, user, deadline, about] = message;
      const moduleKey = payload.context?.moduleKey ?? key;
      begin({ moduleKey, deadline, hasEnded: false }, () => app.call(key, payload, user, about));
    }
  }
}

function goOn() {
  isBusy = false;
  beginNext();
}

/** @param {Call} call @param {() => any} work */
function begin(call, work) {
  current = call;
  calls.run(call, () => {
    // Promises that the handler did not await settle before the call ends, so they are this call's own.
    const finish = (/** @type {unknown} */ value) => setImmediate(end, call, "v", encodeResult(value));
    const fail = (/** @type {unknown} */ error) => setImmediate(end, call, "e", described(error));
    new Promise((resolve) => resolve(work())).then(finish).catch(fail);
  });
}

/** @param {Call} call @param {string} kind @param {string} json */
function end(call, kind, json) {
  if (call.hasEnded) return;
  // Code that was not awaited may go on from a read to a write, which the end of the call would lose.
  if (storing.size && !isBroken)
    return void Promise.allSettled(storing).then(() => setImmediate(end, call, kind, json));
  call.hasEnded = true;
  // Whatever still runs could loop or throw during the next call, so then this process gets none.
  const hasLeftovers = unanswered.size > 0 || process.getActiveResourcesInfo().length > ownResources;
  const isSpent = isBroken || hasLeftovers || hidesTooMany();
  if (isSpent) send("s");
  else if (now() - begunAt > QUICK_MILLISECONDS) send("l");
  // The next call may crash, so it waits until this outcome is out of the process.
  send(kind, json, isSpent ? undefined : goOn);
}

/** @param {unknown} error */
function described(error) {
  if (!(error instanceof Error)) return encode({ name: "", message: "", stack: masked(`It threw ${inspect(error)}`) });
  const frames = String(error.stack ?? error).split("\n");
  const stack = frames.filter((frame) => !/^ {4}at .*(node:|file:\/\/|<anonymous>\)$)/.test(frame)).join("\n");
  return encode({ name: String(error.name), message: masked(String(error.message)), stack: masked(stack) });
}

/** @param {unknown} error */
function onUncaught(error) {
  isBroken = true;
  const owner = calls.getStore() ?? current;
  if (owner && !owner.hasEnded) end(owner, "e", described(error));
  else console.error(error);
}

Object.defineProperties(process, { stdout: { value: log }, stderr: { value: log } });
Object.assign(globalThis, { fetch });
process.on("uncaughtException", onUncaught);
listen(receive);

let ownResources = 0;
setImmediate(() => {
  ownResources = process.getActiveResourcesInfo().length;
  send("r");
});
