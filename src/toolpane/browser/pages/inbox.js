// The inbox: its filters, the open request, and the keys.
import { htmlNode } from "../surface/dom.js";
import { batchForm } from "./inbox-batch.js";
import { keyOf, markGone, part, picked, reload, rows, update } from "./inbox-list.js";
import { mountRequest, parsed, readRequest } from "./request.js";
import { pageChannel, request, whileVisible } from "./server.js";

// A request takes no press until it has been there this long, so that a double press cannot decide the next one unseen.
const SETTLE_MILLISECONDS = 400;
const TYPING_MILLISECONDS = 150;

const [lists, pane, frame] = ["lists", "pane", "request"].map(part);
const filters = /** @type {HTMLFormElement} */ (part("filters"));
const isNarrow = matchMedia("(width < 900px)");

/** The open request's row, and the place where that last stood. */
let current = { key: "", index: -1 };
let opening = new AbortController();
let [typing, fading] = [0, 0];

/** @param {Element} row */
const idOf = (row) => `${row.getAttribute("data-id")}`;
const openId = () => location.hash.slice(1);

/** @param {string} text */
function toast(text) {
  part("toast").textContent = text;
  clearTimeout(fading);
  fading = setTimeout(() => part("toast").replaceChildren(), 5000);
}

/** Shows which row is open, and how many are ticked. */
function markRows() {
  const all = rows();
  const index = all.findIndex((row) => keyOf(row) === current.key);
  if (index >= 0) current.index = index;
  for (const link of lists.querySelectorAll("li > a"))
    link.ariaCurrent = link.parentElement?.dataset.id === openId() ? "true" : null;
  const [count, every] = [picked().length, lists.querySelector("[data-pick-all]")];
  const isAll = count > 0 && count === lists.querySelectorAll("li input:enabled").length;
  if (every) Object.assign(every, { checked: isAll, indeterminate: count > 0 && !isAll });
  part("picked").hidden = !count;
  part("picked").firstElementChild?.replaceChildren(`${count} selected`);
}

/** Fills the pane. `read` gets a signal that ends once something else takes its place. @param {(signal: AbortSignal) => Promise<() => void>} read */
async function fillPane(read) {
  opening.abort();
  opening = new AbortController();
  const { signal } = opening;
  const hadFocus = pane.matches(":focus-within") || isNarrow.matches || document.activeElement === document.body;
  frame.ariaBusy = "true";
  markRows();
  const draw = await read(signal).catch((error) => () => {
    frame.replaceChildren(htmlNode("p", { class: "alert", "data-variant": "error", role: "alert" }, error.message));
  });
  if (signal.aborted) return;
  draw();
  pane.scrollTop = 0;
  if (hadFocus) frame.querySelector("h1")?.focus({ preventScroll: true });
  setTimeout(() => signal.aborted || frame.removeAttribute("aria-busy"), SETTLE_MILLISECONDS);
}

/** On a phone the pane is a screen of its own, which Back leaves. @param {string} hash */
function setAddress(hash) {
  const address = `${location.pathname}${location.search}#${hash}`;
  if (isNarrow.matches && !openId()) history.pushState("pane", "", address);
  else history.replaceState(history.state, "", address);
}

/** @param {string} id */
function show(id) {
  return fillPane(async (signal) => {
    const { html, view } = await readRequest(id, signal);
    return () => {
      frame.replaceChildren(parsed(html));
      mountRequest(frame, view, channel(signal));
    };
  });
}

/** @param {HTMLElement | undefined} row */
function open(row) {
  if (!row) return;
  current = { key: keyOf(row), index: -1 };
  setAddress(idOf(row));
  row.scrollIntoView({ block: "nearest" });
  if (!pane.matches(":focus-within")) row.querySelector("a")?.focus({ preventScroll: true });
  show(idOf(row));
}

function close() {
  opening.abort();
  frame.replaceChildren();
  history.replaceState(null, "", location.pathname + location.search);
  update();
  markRows();
  rows()[current.index]?.querySelector("a")?.focus();
}

function review() {
  const ids = picked();
  setAddress("selected");
  fillPane(async (signal) => {
    const form = await batchForm(ids, signal);
    return () => frame.replaceChildren(form);
  }).then(() => frame.querySelector("h1")?.focus());
}

/** The page's channel, but its wait ends with the request: a browser has only six connections. @param {AbortSignal} signal */
function channel(signal) {
  /** @type {typeof pageChannel} */
  const own = {
    ...pageChannel,
    next: (id, seen) =>
      whileVisible((hiding) =>
        request(`/asks/${id}/view?${new URLSearchParams(seen === undefined ? {} : { seen })}`, {
          signal: AbortSignal.any([signal, hiding]),
        }),
      ),
    async answer(id, button, ...rest) {
      const row = rows().find((each) => idOf(each) === id && each.querySelector("input"));
      const view = await pageChannel.answer(id, button, ...rest);
      // One that a colleague was quicker to decide stays in view, and says so.
      if (row && view.counted && !view.canAnswer && !signal.aborted) moveOn(row, view.note);
      return view;
    },
  };
  return own;
}

/** Opens the approval or form that waits after one that has just been decided. @param {HTMLElement} decided @param {string} note */
function moveOn(decided, note) {
  const waiting = () => rows().filter((row) => keyOf(row).startsWith("you ") && idOf(row) !== idOf(decided));
  for (const row of rows()) if (keyOf(row) === current.key) markGone(row);
  if (!waiting()[current.index]) update();
  const next = waiting()[current.index] ?? waiting()[0];
  if (next) toast(`${decided.querySelector("strong")?.textContent} ${note}`);
  open(next);
}

/** @param {1 | -1} by */
async function step(by) {
  const all = rows();
  const at = all.findIndex((row) => keyOf(row) === current.key);
  // If the open row has gone, the one after it has taken its place.
  const row = at < 0 ? all[Math.max(0, current.index - +(by < 0))] : all[at + by];
  const section = all[at]?.closest("section");
  const nextPage = by > 0 && !section?.contains(row ?? null) && section?.querySelector("[rel=next]");
  if (nextPage) await go(`${nextPage.getAttribute("href")}`);
  open(nextPage ? rows()[0] : row);
}

/** Shows another page of a list. @param {string} address */
function go(address) {
  history.pushState(null, "", address + (isNarrow.matches ? "" : location.hash));
  return showAddressedList();
}

let listed = location.search;
function showAddressedList() {
  listed = location.search;
  current.index = -1;
  const query = new URLSearchParams(listed);
  for (const name of new Set(new FormData(filters).keys())) {
    const field = /** @type {HTMLInputElement} */ (filters.elements.namedItem(name));
    if (field !== document.activeElement) field.value = query.get(name) ?? "";
  }
  const tab = filters.querySelector(`[name=list][value="${CSS.escape(query.get("list") ?? "")}"]`);
  if (tab) Object.assign(tab, { checked: true });
  return reload();
}

function applyFilters() {
  clearTimeout(typing);
  const chosen = /** @type {string[][]} */ ([...new FormData(filters)].filter(([, value]) => value));
  history.replaceState(
    history.state,
    "",
    `/asks${chosen.length ? "?" : ""}${new URLSearchParams(chosen)}${location.hash}`,
  );
  return showAddressedList();
}

/** A control of the open request, or of the selected ones. @param {string} selector @returns {HTMLElement | null | undefined} */
const control = (selector) =>
  frame.querySelector(".batch")
    ? frame.querySelector(selector)
    : frame.querySelector("toolpane-ask > toolpane-surface")?.shadowRoot?.querySelector(selector);

/** A key presses a button only if that is in view, below the values. Otherwise it goes there. @param {string} id */
function press(id) {
  if (picked().length && !frame.querySelector(".batch")) return review();
  const button = frame.querySelector(".batch, .stages") && control(`button[data-id=${id}]`);
  if (!button?.checkVisibility() || frame.ariaBusy) return;
  const { top, bottom } = button.getBoundingClientRect();
  if (top >= pane.getBoundingClientRect().top && bottom <= innerHeight) return button.click();
  button.scrollIntoView({ block: "center" });
  button.focus();
}

/** @type {Record<string, () => unknown>} */
const KEYS = {
  j: () => step(1),
  k: () => step(-1),
  a: () => press("approve"),
  r: () => press("reject"),
  c: () => control("textarea#batch-comment, [data-id=comment] textarea")?.focus(),
  x: () =>
    (lists.querySelector("li:focus-within") ?? rows().find((row) => keyOf(row) === current.key))
      ?.querySelector("input")
      ?.click(),
  "/": () => filters.querySelector(/** @type {"input"} */ ("input[type=search]"))?.select(),
  Escape: () => (history.state === "pane" ? history.back() : close()),
};

document.addEventListener("keydown", (event) => {
  const target = /** @type {HTMLElement} */ (event.composedPath()[0]);
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || target.closest("dialog")) return;
  if (target.matches("textarea, select, input:not([type=checkbox], [type=radio])")) {
    if (event.key === "Escape")
      (pane.matches(":focus-within") ? frame : lists)
        .querySelector(/** @type {"a"} */ ("h1, a"))
        ?.focus({ preventScroll: true });
    return;
  }
  const arrow = lists.contains(target) && { ArrowDown: "j", ArrowUp: "k" }[event.key];
  const key = arrow || (event.key.length === 1 && !event.shiftKey ? event.key.toLowerCase() : event.key);
  if (!Object.hasOwn(KEYS, key) || (event.repeat && !"jk".includes(key))) return;
  event.preventDefault();
  KEYS[key]();
});

frame.addEventListener(
  "click",
  (event) => frame.ariaBusy && event.composedPath()[0] instanceof HTMLButtonElement && event.stopPropagation(),
  { capture: true },
);

lists.addEventListener("click", (event) => {
  const link = /** @type {Element} */ (event.target).closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const row = link.closest("li");
  if (row) open(row);
  else go(link.href);
});
lists.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLInputElement && "pickAll" in target.dataset) pickAll(target.checked);
  markRows();
});
lists.addEventListener("redraw", markRows);

/** @param {boolean} checked */
function pickAll(checked) {
  for (const box of lists.querySelectorAll("li input:enabled")) Object.assign(box, { checked });
  markRows();
}

filters.addEventListener("input", ({ target }) => {
  clearTimeout(typing);
  typing = setTimeout(applyFilters, /** @type {Element} */ (target).matches("[type=search]") ? TYPING_MILLISECONDS : 0);
});
filters.addEventListener("submit", async (event) => {
  event.preventDefault();
  await applyFilters();
  if (!isNarrow.matches) open(rows()[0]);
});
part("review").onclick = review;
part("unpick").onclick = () => pickAll(false);
part("back").onclick = KEYS.Escape;

function showAddressedRequest() {
  if (!/^[0-9a-f]+$/.test(openId())) return frame.firstChild && close();
  const row = rows().find((each) => idOf(each) === openId());
  current = { key: row ? keyOf(row) : "", index: -1 };
  return show(openId());
}

addEventListener("popstate", async () => {
  if (location.search !== listed) await showAddressedList();
  showAddressedRequest();
});
showAddressedRequest();
