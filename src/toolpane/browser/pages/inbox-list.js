// The inbox's rows. They follow the server, but never move under a pointer.
import { textOrHide } from "../surface/dom.js";
import { showCount } from "./inbox-count.js";
import { parsed } from "./request.js";
import { pageData, request, whileVisible } from "./server.js";

/** @param {string} id */
export const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

const lists = part("lists");
const canHover = matchMedia("(hover: hover)");
const relative = new Intl.RelativeTimeFormat("en", { style: "narrow" });

/** What the server has sent, while it waits to be drawn. @type {DocumentFragment | undefined} */
let held;
let following = new AbortController();

/** @param {ParentNode} within @returns {HTMLElement[]} */
const allRows = (within) => [.../** @type {NodeListOf<HTMLElement>} */ (within.querySelectorAll("li[data-id]"))];

/** The rows that are still true. */
export const rows = () => allRows(lists).filter((row) => !("gone" in row.dataset));

/** An ask that moves to another list is another row. @param {Element} row */
export const keyOf = (row) => `${row.closest("section")?.dataset.list} ${row.getAttribute("data-id")}`;

/** The ids of the asks whose boxes are ticked. */
export const picked = () => rows().flatMap((row) => (row.querySelector(":checked") ? [`${row.dataset.id}`] : []));

/** Dims a row where it stands. @param {HTMLElement} row */
export function markGone(row) {
  row.dataset.gone = "";
  for (const box of row.querySelectorAll("input")) Object.assign(box, { checked: false, disabled: true });
}

/** Draws what the server last sent, if that has been held back. The focus and the ticks stay with their asks. */
export function update() {
  if (!held) return;
  const [ticked, { activeElement }] = [picked(), document];
  const focused = lists.contains(activeElement) ? activeElement : null;
  const focusedId = focused?.closest("li")?.dataset.id;
  lists.replaceChildren(held);
  held = undefined;
  part("update").hidden = true;
  for (const row of rows()) {
    const box = row.querySelector("input");
    if (box) box.checked = ticked.includes(`${row.dataset.id}`);
  }
  if (focused) {
    const row = focusedId ? `[data-id="${focusedId}"] ` : "";
    /** @type {HTMLElement | null} */ (lists.querySelector(row + focused.localName))?.focus({ preventScroll: true });
  }
  showTimes();
  lists.dispatchEvent(new Event("redraw"));
}

/** Draws the lists for the page's address, and keeps them fresh. Resolves once they are drawn. */
export function reload() {
  return new Promise((drawn) => {
    follow("", () => {
      update();
      lists.scrollTop = 0;
      drawn(undefined);
    });
  });
}

/** @param {string} seen @param {() => void} [first] Is called with the first news. */
async function follow(seen, first) {
  following.abort();
  following = new AbortController();
  const { signal } = following;
  const query = new URLSearchParams(location.search);
  query.set("seen", seen);
  while (!signal.aborted) {
    try {
      const send = (/** @type {AbortSignal} */ hiding) =>
        request(`/asks/changes?${query}`, { signal: AbortSignal.any([signal, hiding]) });
      const news = await whileVisible(send);
      if (signal.aborted) return;
      textOrHide(part("problem"), "");
      if (news.html) receive(news);
      if (!query.get("seen")) first?.();
      query.set("seen", news.revision);
    } catch (/** @type {any} */ error) {
      if (signal.aborted) return;
      if (error.status === 401) return location.reload();
      textOrHide(part("problem"), error.final ? error.message : "Cannot reach the server. Trying again…");
      if (error.final) return;
      // The next reply must come at once, to take the message away.
      if (query.get("seen")) query.set("seen", "lost");
      await new Promise((resume) => setTimeout(resume, 1000));
    }
  }
}

/** @param {{ html: string, counts: Record<string, string> }} news */
function receive({ html, counts }) {
  showCount(counts.you);
  for (const node of document.querySelectorAll("[data-count-of]"))
    node.textContent = counts[`${node.getAttribute("data-count-of")}`];
  held = parsed(html);
  // A finger gives no warning, so on a touch screen any list that can be seen counts as being under it.
  const isUnderPointer = canHover.matches ? lists.matches(":hover") : lists.checkVisibility();
  if (!isUnderPointer || !allRows(lists).length) return update();
  const fresh = new Set(allRows(held).map(keyOf));
  for (const row of rows()) if (!fresh.has(keyOf(row))) markGone(row);
  part("update").hidden = false;
  lists.dispatchEvent(new Event("redraw"));
}

function showTimes() {
  for (const node of lists.querySelectorAll("time")) {
    const at = new Date(Number(node.dataset.relative) * 1000);
    const minutes = Math.round((at.getTime() - Date.now()) / 60_000);
    const [size, unit] =
      Math.abs(minutes) < 60 ? [1, "minute"] : Math.abs(minutes) < 2880 ? [60, "hour"] : [1440, "day"];
    node.title = at.toLocaleString();
    node.textContent = minutes ? relative.format(Math.round(minutes / +size), /** @type {"day"} */ (unit)) : "now";
  }
}

lists.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && update());
part("update").addEventListener("click", update);
showCount(`${document.querySelector("[data-count-of=you]")?.textContent}`);
showTimes();
setInterval(showTimes, 30_000);
follow(pageData());
