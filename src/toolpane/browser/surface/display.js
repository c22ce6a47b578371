// The components that show something, or lay out others.
import { box, fill, freshId, htmlNode, setAttributes, smallButton, textOrHide } from "./dom.js";
import { asList, asName, asNumber, asText, clamp, isRecord, member } from "./values.js";

/** @import {Draw, Part} from "./model.js" */

const ALIGNMENTS = { start: "start", center: "center", end: "end", stretch: "stretch" };
const JUSTIFICATIONS = { ...ALIGNMENTS, between: "space-between", around: "space-around" };

/** Variables rather than inline styles, so that `className` wins. @param {string} name @param {string} align @returns {Draw} */
const drawFlex = (name, align) => (part) => {
  const node = box(name);
  const update = () => {
    node.style.setProperty("--gap", `${(part.number("gap") ?? 2) * 4}px`);
    node.style.setProperty("--align", member(ALIGNMENTS, part.text("align")) ?? align);
    node.style.setProperty("--justify", member(JUSTIFICATIONS, part.text("justify")) ?? "start");
  };
  return { node, update, slot: () => node };
};

export const drawRow = drawFlex("row", "center");
export const drawColumn = drawFlex("column", "stretch");

/** @type {Draw} */
export function drawCard(part) {
  const title = htmlNode("h2");
  const node = box("card stack", title);
  const update = () => {
    textOrHide(title, part.text("title"));
    node.dataset.variant = part.text("variant");
  };
  return { node, update, slot: () => node };
}

/** @type {Draw} */
export function drawTabs(part) {
  const list = htmlNode("div", { role: "tablist" });
  const node = box("stack", list);
  /** @type {{id: string, button: HTMLElement, panel: HTMLElement}[]} */
  const tabs = [];
  let current = 0;
  let initial = part.text("defaultValue");

  /** @param {number} index @param {boolean} on */
  function mark(index, on) {
    setAttributes(tabs[index].button, { "aria-selected": `${on}`, tabindex: on ? 0 : -1 });
    tabs[index].panel.hidden = !on;
  }
  /** @param {number} index */
  function select(index) {
    mark(current, false);
    mark(index, true);
    current = index;
  }
  /** @param {string} id */
  function add(id) {
    const key = freshId();
    const button = htmlNode("button", { type: "button", role: "tab", id: key, "aria-controls": `${key}p` });
    const panel = box("stack");
    setAttributes(panel, { role: "tabpanel", id: `${key}p`, "aria-labelledby": key, tabindex: 0 });
    const index = tabs.push({ id, button, panel }) - 1;
    button.onclick = () => select(index);
    panel.addEventListener("reveal", () => select(index));
    list.append(button);
    node.append(panel);
    mark(index, !index);
    if (id && id === initial) select(index);
    return tabs[index];
  }

  list.onkeydown = (event) => {
    const target = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: -1 }[event.key];
    if (target === undefined) return;
    event.preventDefault();
    select((target + tabs.length) % tabs.length);
    tabs[current].button.focus();
  };
  const declared = new Map();
  for (const tab of asList(part.value("tabs")).filter(isRecord)) {
    const { button, panel } = add(asName(tab.id));
    button.append(asText(part.view.model.resolve(tab.label)) || asName(tab.id) || `Tab ${tabs.length}`);
    declared.set(tab, panel);
  }
  return {
    node,
    update() {
      const wanted = part.text("defaultValue");
      const index = tabs.findIndex(({ id }) => id === wanted);
      if (wanted !== initial && index >= 0) select(index);
      initial = wanted;
    },
    slot(child) {
      if (declared.has(child.tab)) return declared.get(child.tab);
      const { button, panel } = add(child.id);
      part.view.follow(child, () => button.replaceChildren(child.text("title", "label") || child.id));
      return panel;
    },
  };
}

/** A dialog in the flow of the surface, since a modal one would cover the host's page. @type {Draw} */
export function drawModal(part) {
  const title = htmlNode("h2");
  const closer = smallButton("×", () => toggle(false, opener), { "aria-label": "Close", "data-variant": "ghost" });
  const opener = smallButton("", () => toggle(true, closer), { "aria-haspopup": "dialog" });
  const dialog = htmlNode("dialog", { class: "card stack", "data-variant": "elevated" }, closer, title);
  /** @type {boolean | undefined} */
  let wanted;

  /** @param {boolean} open @param {HTMLElement} [focus] */
  function toggle(open, focus) {
    dialog.open = open;
    opener.hidden = open;
    focus?.focus();
  }
  dialog.addEventListener("reveal", () => toggle(true));
  dialog.onkeydown = (event) => {
    if (event.key !== "Escape") return;
    event.stopPropagation();
    toggle(false, opener);
  };
  function update() {
    const name = part.text("title");
    textOrHide(title, name);
    dialog.ariaLabel = name || "Dialog";
    opener.textContent = `Open ${name ? `“${name}”` : "dialog"}`;
    const open = part.flag("open", true);
    if (open !== wanted) toggle(open);
    wanted = open;
  }
  return { node: box("modal", opener, dialog), update, slot: () => dialog };
}

/** @type {Draw} */
export function drawText(part) {
  const node = box("text");
  function update() {
    const text = part.text("content", "text");
    const variant = part.text("variant");
    const heading = variant === "heading" && text !== "";
    node.textContent = text;
    setAttributes(node, { role: heading && "heading", "aria-level": heading && 2 });
    Object.assign(node.dataset, { variant, weight: part.text("weight") });
  }
  return { node, update };
}

/** @type {Draw} */
export function drawBadge(part) {
  const node = htmlNode("span", { class: "badge" });
  function update() {
    textOrHide(node, part.text("label", "text"));
    node.dataset.variant = part.text("variant");
  }
  return { node, update };
}

/** @type {Draw} */
export function drawAlert(part) {
  const title = htmlNode("strong");
  const message = box("text");
  const node = box("alert", title, message);
  function update() {
    const variant = part.text("variant");
    textOrHide(title, part.text("title"));
    message.textContent = part.text("message", "content");
    node.dataset.variant = variant;
    node.role = variant === "error" || variant === "destructive" ? "alert" : "status";
  }
  return { node, update };
}

/** @type {Draw} */
export function drawProgress(part) {
  const node = htmlNode("progress", { "aria-label": "Progress" });
  const update = () => setAttributes(node, { max: part.number("max") ?? 100, value: part.number("value") ?? 0 });
  return { node, update };
}

/** @type {Draw} */
export function drawDivider(part) {
  const node = htmlNode("hr");
  function update() {
    node.ariaOrientation = part.text("orientation") === "vertical" ? "vertical" : "horizontal";
  }
  return { node, update };
}

/** @type {Draw} */
export function drawList(part) {
  const node = box("list");
  function update() {
    const variant = part.text("variant");
    const labels = asList(part.value("items")).map((item) =>
      asText(isRecord(item) ? (member(item, "label") ?? member(item, "id") ?? item) : item),
    );
    const list = htmlNode(variant === "number" ? "ol" : "ul", { "data-variant": variant });
    node.replaceChildren(
      fill(
        list,
        labels.map((label) => htmlNode("li", {}, label)),
      ),
    );
  }
  return { node, update };
}

/** @type {Draw} */
export function drawUnknown(part) {
  const text = box("text");
  const node = box("unknown stack", box("note", `Unknown component: ${asText(part.spec.component)}`), text);
  const update = () => textOrHide(text, part.text("content", "text", "label", "title", "message"));
  return { node, update, slot: () => node };
}

/** @param {string} src @param {string[]} hosts @returns {{url: URL, listed: boolean} | undefined} */
function imageSource(src, hosts) {
  // Browsers drop control characters and read `\` as `/`, either of which could hide a scheme or `//host`.
  if (!src || /[\p{Cc}\\]/u.test(src)) return;
  const absolute = /^https?:\/\//i.test(src);
  if (!absolute && /^(\/\/|[^/?#]*:)/.test(src)) return;
  const url = URL.parse(src, absolute ? undefined : (URL.parse("/", import.meta.url) ?? undefined));
  if (!url || !/^https?:$/.test(url.protocol)) return;
  /** @param {string} host */
  const matches = (host) =>
    host.startsWith("*.") ? url.hostname.endsWith(host.slice(1)) : host === url.hostname || host === url.host;
  return { url, listed: absolute && hosts.some((host) => matches(host.toLowerCase())) };
}

/**
 * Shows the image, or a stand-in. Loading tells the URL's host something, and a model may have chosen the URL.
 * @param {Part} part @param {HTMLElement} node
 * @param {() => HTMLElement} absent @param {(host: string, load: () => void) => HTMLElement} offer
 */
function imageUpdater(part, node, absent, offer) {
  let allowed = "";
  return function update() {
    const source = imageSource(part.text("src").trim(), part.view.imageHosts);
    if (!source) return node.replaceChildren(absent());
    const { href, host } = source.url;
    const load = () => {
      allowed = href;
      update();
    };
    if (!source.listed && allowed !== href) return node.replaceChildren(offer(host, load));
    const image = htmlNode("img", { referrerpolicy: "no-referrer", alt: part.text("alt"), src: href });
    image.onerror = () => image.replaceWith(absent());
    node.replaceChildren(image);
  };
}

/** @type {Draw} */
export function drawImage(part) {
  const node = box("image");
  /** @param {HTMLElement} content */
  const standIn = (content) => box("stand-in", part.text("alt"), content);
  const show = imageUpdater(
    part,
    node,
    () => standIn(box("note", "Image unavailable")),
    (host, load) => standIn(smallButton(`Load image from ${host}`, load)),
  );
  function update() {
    for (const side of ["width", "height"]) {
      const size = part.text(side).match(/^(\d+(?:\.\d+)?)(px|%|r?em)?$/);
      node.style.setProperty(`--${side}`, size ? size[1] + (size[2] ?? "px") : "auto");
    }
    show();
  }
  return { node, update };
}

/** @type {Draw} */
export function drawAvatar(part) {
  const node = box("avatar");
  const initials = () =>
    part.text("fallback") || (part.text("alt").match(/(?<=^|\s)\S/gu) ?? ["?"]).slice(0, 2).join("").toUpperCase();
  const update = imageUpdater(
    part,
    node,
    () => htmlNode("span", { role: "img", "aria-label": part.text("alt") || initials() }, initials()),
    (host, load) => {
      const title = `Load image from ${host}`;
      return smallButton(initials(), load, { class: false, title, "aria-label": `${initials()}: ${title}` });
    },
  );
  return { node, update };
}

/** @typedef {{progress?: number | null, message?: string | null, elapsed?: number | null, done?: boolean, stopped?: boolean, error?: string}} LoaderState */

/** It only shows: the server keeps the clock, polls and fires the action. @type {Draw} */
export function drawLoader(part) {
  const level = box("level");
  const gauge = htmlNode("div", { role: "progressbar", "aria-label": "Progress" }, level);
  const message = htmlNode("div", { role: "status" });
  const node = box("loader", gauge, message);
  const timeout = part.text("poll") ? 0 : (part.number("timeout") ?? 0);
  const clock = timeout > 0 && level.animate({ width: ["0%", "100%"] }, { duration: timeout * 1000, fill: "both" });
  /** @type {LoaderState} */
  const state = {};

  function update() {
    const given = asNumber(state.progress);
    const progress = given === undefined ? undefined : clamp(given, 0, 100);
    const style = ["progress", "image"].find((style) => style === part.text("style")) ?? "spinner";
    Object.assign(node.dataset, { style, aspect: part.text("aspect") });
    node.classList.toggle("done", !!state.done);
    level.classList.toggle("endless", !clock && progress === undefined);
    level.style.width = progress === undefined ? "" : `${progress}%`;
    setAttributes(gauge, { "aria-valuenow": progress });
    message.classList.toggle("problem", !!state.error);
    if (state.error) message.textContent = `This did not finish. ${asText(state.error)}`;
    else if (state.stopped) message.textContent = "No longer waiting.";
    else message.textContent = asText(state.message) || (state.done ? "Finished" : part.text("message") || "Working…");
  }
  part.view.loaders.set(part.id, (change) => {
    Object.assign(state, Object.fromEntries(Object.entries(change).filter(([, value]) => value != null)));
    if (clock) {
      const elapsed = asNumber(change.elapsed);
      if (elapsed !== undefined) clock.currentTime = elapsed * 1000;
      if (state.progress !== undefined) clock.cancel();
      else if (state.done) clock.pause();
    }
    update();
  });
  return { node, update };
}
