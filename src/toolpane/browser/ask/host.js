// The view that an MCP Apps host shows. It can talk to the host alone, by JSON-RPC over postMessage.
import { htmlNode } from "../surface/dom.js";
import { SurfaceElement } from "../surface/element.js";
import { forRelay, fromRelay } from "../surface/values.js";
import { AskElement, resultNode } from "./element.js";

// @ts-expect-error The document that holds this script declares the constant.
SurfaceElement.styles = surfaceStyles;

/** Our theme's variables, and the host's name for each. */
const HOST_VARIABLES = {
  "--card": "--color-background-primary",
  "--subtle": "--color-background-secondary",
  "--text": "--color-text-primary",
  "--muted": "--color-text-secondary",
  "--border": "--color-border-tertiary",
  "--input-border": "--color-border-secondary",
  "--font": "--font-sans",
  "--font-mono": "--font-mono",
};
// Hosts that do not pass `_meta` to a view still pass the text, whose last line names the ask.
const ASK_IN_TEXT = /`wait_for_answer` with \{"id": "([0-9a-f]{24})"\}.*$/;

const stage = /** @type {HTMLElement} */ (document.querySelector("main"));
const linkNote = htmlNode("div", { class: "alert ask-result", role: "status" });
const hostTheme = new CSSStyleSheet();
/** @type {Map<number, (reply: any) => void>} */
const awaitedReplies = new Map();
/** The asks that this view saw open, and so owes the model an outcome for. @type {Set<string>} */
const owedToModel = new Set();
let lastRequestId = 0;

/** @param {object} message */
const postToHost = (message) => parent.postMessage({ jsonrpc: "2.0", ...message }, "*");

/** @param {string} method @param {object} params @returns {Promise<any>} */
function askHost(method, params) {
  const id = ++lastRequestId;
  postToHost({ id, method, params });
  return new Promise((resolve, reject) =>
    awaitedReplies.set(id, (reply) => (reply.error ? reject(new Error(reply.error.message)) : resolve(reply.result))),
  );
}

/** @param {any} result @returns {string} */
const resultText = (result) => (result.content ?? []).map((/** @type {any} */ block) => block.text ?? "").join("\n");

/** @param {object} args @returns {Promise<import("./element.js").AskView>} */
async function callViewTool(args) {
  const result = await askHost("tools/call", { name: "toolpane_view", arguments: args });
  if (result.isError)
    throw Object.assign(new Error(resultText(result)), { final: true, errors: result.structuredContent?.errors });
  const view = fromRelay(result.structuredContent.view);
  if (view.status === "pending" || view.status === "running") owedToModel.add(view.id);
  else if (owedToModel.delete(view.id)) {
    // The model hears of a chain once, at its end, even if the next ask is over before the view has seen it.
    if (view.nextId) owedToModel.add(view.nextId);
    else tellModel(view.id, resultText(result));
  }
  return view;
}

/** @param {string} id @param {string} outcome */
function tellModel(id, outcome) {
  const content = [{ type: "text", text: `The outcome of ask ${id}: ${outcome}` }];
  // A host may refuse. The model then learns the outcome from wait_for_answer.
  askHost("ui/message", { role: "user", content }).catch(() => {});
}

/** Where the host will not open a link, the person can still copy it. @param {string} url */
async function openLink(url) {
  const { isError } = await askHost("ui/open-link", { url }).catch(() => ({ isError: true }));
  if (!isError) return;
  linkNote.textContent = `Open this address in your browser: ${url}`;
  stage.append(linkNote);
}

/** @param {Event} event */
function downloadThroughHost(event) {
  event.preventDefault();
  const { name, text } = /** @type {CustomEvent} */ (event).detail;
  const resource = { uri: `file:///${encodeURIComponent(name)}`, mimeType: "text/csv", text };
  // The host asks the person, and tells them if it fails.
  askHost("ui/download-file", { contents: [{ type: "resource", resource }] }).catch(() => {});
}

/** @type {import("./element.js").AskChannel} */
const hostChannel = {
  next: (id, seen) => callViewTool({ id, seen }),
  answer: (id, componentId, dataModel) => callViewTool({ id, componentId, dataModel: forRelay(dataModel) }),
  openPage: ({ url }) => openLink(url),
};

/** A host replays an old result when a chat is reopened, so an ask is always fetched afresh. @param {any} result */
function showToolResult(result) {
  const shown = fromRelay(result._meta?.["toolpane/surface"]) ?? { surface: result.__surface ?? null, imageHosts: [] };
  const id = result._meta?.["toolpane/ask"]?.id ?? ASK_IN_TEXT.exec(resultText(result))?.[1];
  const plain = { text: resultText(result), surface: shown.surface, isError: !!result.isError };
  stage.replaceChildren(id ? new AskElement(hostChannel, id) : resultNode(plain, shown.imageHosts));
}

/** @param {any} context */
function followHostTheme(context = {}) {
  if (context.theme) document.documentElement.style.colorScheme = context.theme;
  if (!context.styles?.variables) return;
  hostTheme.replaceSync(":root, toolpane-surface {}");
  const { style } = /** @type {CSSStyleRule} */ (hostTheme.cssRules[0]);
  for (const [ours, theirs] of Object.entries(HOST_VARIABLES))
    style.setProperty(ours, context.styles.variables[theirs] ?? "");
  document.adoptedStyleSheets = [hostTheme];
}

addEventListener("message", ({ source, data }) => {
  if (source !== parent || data?.jsonrpc !== "2.0") return;
  if (data.method === "ui/notifications/tool-result") showToolResult(data.params);
  else if (data.method === "ui/notifications/host-context-changed") followHostTheme(data.params);
  else if (!data.method) {
    awaitedReplies.get(data.id)?.(data);
    awaitedReplies.delete(data.id);
  } else if (data.id !== undefined) {
    const known = data.method === "ping" || data.method === "ui/resource-teardown";
    postToHost(
      known ? { id: data.id, result: {} } : { id: data.id, error: { code: -32601, message: "Method not found" } },
    );
  }
});

const greeting = { appInfo: { name: "Toolpane", version: "1" }, appCapabilities: {}, protocolVersion: "2026-01-26" };
const { hostContext, hostCapabilities } = await askHost("ui/initialize", greeting);
followHostTheme(hostContext);
// A host that does not save files may still let its frame download them.
if (hostCapabilities?.downloadFile) stage.addEventListener("download", downloadThroughHost);
postToHost({ method: "ui/notifications/initialized" });
new ResizeObserver(() => {
  const height = Math.ceil(stage.getBoundingClientRect().height);
  postToHost({ method: "ui/notifications/size-changed", params: { height } });
}).observe(stage);
