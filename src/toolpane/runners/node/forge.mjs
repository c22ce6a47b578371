// Runs an app's bundle, with the two globals through which the `@forge/*` packages reach their platform.

import { randomUUID } from "node:crypto";
import { createRequire, SourceMap } from "node:module";
import { compileFunction } from "node:vm";
import { calls, progress, request } from "./calls.mjs";

/**
 * @typedef {object} Setup
 * @property {{id: string, slug: string}} site
 * @property {string} appId
 * @property {string} version
 * @property {string} installationId
 * @property {string[]} scopes
 * @property {boolean} isLocal
 * @property {Record<string, string>} variables
 * @property {Record<string, string>} secrets
 */

const FILE = "/app/bundle.cjs";
const POSITION = /\/app\/bundle\.cjs:(\d+):(\d+)/;
const MAP_COMMENT = "//# sourceMappingURL=data:application/json;base64,";

const nothing = () => {};
const meter = { incr: nothing, incrBy: nothing, decr: nothing, decrBy: nothing, set: nothing };
const metrics = {
  counter: () => meter,
  gauge: () => meter,
  timing: () => ({ ...meter, measure: () => ({ stop: nothing }) }),
};

export class App {
  /** @type {Record<string, unknown> | undefined} */
  #exports;
  /** @type {SourceMap | undefined} */
  #map;

  /** @param {Setup} setup @param {string} bundle */
  constructor(setup, bundle) {
    this.setup = setup;
    this.bundle = bundle;
    this.installContext = `ari:cloud:toolpane::site/${setup.site.id}`;
    Object.assign(globalThis, { __forge_fetch__: request, __forge_runtime__: this.#runtime() });
    // Node's own support would parse the map at every start.
    Error.prepareStackTrace = (error, frames) =>
      [Error.prototype.toString.call(error), ...frames.map((frame) => this.#inSource(`${frame}`))].join("\n    at ");
  }

  /** @param {string} key @param {unknown} payload @param {{id: string}} user @param {object} about */
  call(key, payload, user, about) {
    // Loading is part of the first call, so that code at the top of a module may make requests.
    this.#exports ??= this.#load();
    const handler = this.#exports[key];
    if (typeof handler !== "function") throw new TypeError(`The handler of \`${key}\` is not an exported function.`);
    const { installContext, setup } = this;
    const principal = { accountId: user.id };
    return handler(payload, { principal, installContext, user, site: setup.site, progress, ...about });
  }

  #load() {
    const module = { exports: {} };
    const code = this.bundle.slice(0, this.bundle.lastIndexOf(MAP_COMMENT));
    const run = compileFunction(code, ["module", "exports", "require", "__filename", "__dirname"], { filename: FILE });
    run(module, module.exports, createRequire(FILE), FILE, "/app");
    return module.exports;
  }

  /** @param {string} frame */
  #inSource(frame) {
    return frame.replace(POSITION, (position, line, column) => {
      const start = this.bundle.lastIndexOf(MAP_COMMENT) + MAP_COMMENT.length;
      this.#map ??= new SourceMap(JSON.parse(Buffer.from(this.bundle.slice(start), "base64").toString()));
      const entry = this.#map.findEntry(line - 1, column - 1);
      if (!("originalSource" in entry)) return position;
      return `${entry.originalSource}:${entry.originalLine + 1}:${entry.originalColumn + 1}`;
    });
  }

  #runtime() {
    const { appId, version, installationId, scopes, isLocal } = this.setup;
    const fixed = { appId, appVersion: version, installationId, environmentId: appId, permissions: { scopes } };
    const environmentType = isLocal ? "DEVELOPMENT" : "PRODUCTION";
    const getRemainingTimeInMillis = () => Math.max(0, (calls.getStore()?.deadline ?? 0) * 1000 - Date.now());
    return {
      get appContext() {
        const call = calls.getStore();
        if (call) call.id ??= randomUUID();
        return { ...fixed, environmentType, moduleKey: call?.moduleKey, invocationId: call?.id };
      },
      contextAri: this.installContext,
      lambdaContext: { getRemainingTimeInMillis },
      metrics,
      featureFlags: () => false,
    };
  }
}
