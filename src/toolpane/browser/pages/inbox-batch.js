// Decides several approvals at once. Each is shown whole, and is answered by itself, as on its own page.
import { resultNode } from "../ask/element.js";
import { box, htmlNode } from "../surface/dom.js";
import { SurfaceElement } from "../surface/element.js";
import { parsed, readRequest } from "./request.js";
import { pageChannel } from "./server.js";

/** An approval's surface down to its last value, without its inputs and its buttons. @param {any} surface */
function valuesOf(surface) {
  /** @type {any[]} */
  const [card, ...others] = surface.components;
  const byId = new Map(others.map((each) => [each.id, each]));
  /** @type {string[]} */
  const listed = card.children;
  const end = listed.findIndex((id) => ["Divider", "Select", "TextArea"].includes(byId.get(id)?.component));
  const left = new Set(listed.slice(end).flatMap((id) => [id, ...(byId.get(id)?.children ?? [])]));
  const components = [{ ...card, children: listed.slice(0, end) }, ...others.filter(({ id }) => !left.has(id))];
  return { ...surface, components };
}

/** An approval's warnings, previews and values. @param {import("../ask/element.js").AskView} view */
function partsOf(view) {
  const surface = new SurfaceElement();
  surface.show(valuesOf(view.surface), { interactive: false, imageHosts: view.imageHosts });
  const alerts = view.alerts.map((text) =>
    htmlNode("p", { class: "alert ask-result", "data-variant": "warning" }, text),
  );
  return [...alerts, ...view.briefings.map((each) => resultNode(each, view.imageHosts)), surface];
}

/** @param {import("./request.js").Shown} shown */
function card({ html, view }) {
  const status = box("ask-status");
  /** @param {typeof view} now */
  const tell = (now) =>
    status.replaceChildren(
      htmlNode("span", { class: "badge", "data-variant": now.variant }, now.label),
      box("ask-note", now.note),
    );
  if (!view.canAnswer || view.note) tell(view);
  const heading = parsed(html).querySelector(".heading p") ?? "";
  const node = htmlNode("li", {}, heading, ...partsOf(view), status);
  let latest = view;

  /** @param {typeof view} now @param {boolean} isLate */
  function update(now, isLate) {
    // A verdict must not stand under values that an edit has replaced.
    if (now.surface && now.edition !== latest.edition) node.replaceChildren(heading, ...partsOf(now), status);
    latest = now;
    tell(now);
    if (isLate) status.append(htmlNode("p", { class: "problem" }, "Your answer came too late, and did not count."));
  }

  /** Says how a call that was set off has ended. */
  async function follow() {
    const isLate = latest.counted === false;
    while (latest.status === "running" && node.isConnected) {
      update(await pageChannel.next(view.id, latest.revision), isLate);
    }
  }

  /** Only one that failed is worth sending again. @param {string} button @param {string} comment */
  async function decide(button, comment) {
    try {
      // It names the revision that was read, so an approval does not count if the call has been edited since.
      const dataModel = { ...view.surface.data_model, comment };
      const reply = await pageChannel.answer(view.id, button, dataModel, view.stage);
      update(reply, !reply.counted);
      return reply.counted ? "counted" : "late";
    } catch (/** @type {any} */ error) {
      status.replaceChildren(htmlNode("p", { class: "problem", role: "alert" }, error.message));
      return "failed";
    }
  }
  return { node, decide, follow, isOpen: view.canAnswer };
}

/** Makes the form. What it decides is what it has read here. @param {string[]} ids @param {AbortSignal} signal */
export async function batchForm(ids, signal) {
  const cards = (await Promise.all(ids.map((id) => readRequest(id, signal)))).map(card);
  let open = cards.filter(({ isOpen }) => isOpen);
  const comment = htmlNode("textarea", { class: "input", id: "batch-comment", rows: 2, maxlength: 5000 });
  const approve = htmlNode("button", { class: "button", "data-id": "approve", "data-variant": "primary" });
  const reject = htmlNode("button", { class: "button", "data-id": "reject" });
  const outcome = htmlNode("p", { class: "muted", role: "status", tabindex: "-1" });
  const label = htmlNode("label", { class: "label", for: comment.id }, "Comment, for each");
  const controls = htmlNode(
    "fieldset",
    { class: "stack" },
    box("field", label, comment),
    box("actions", approve, reject),
  );
  function offer() {
    [approve.textContent, reject.textContent] = [`Approve ${open.length}`, `Reject ${open.length}`];
    Object.assign(controls, { disabled: false, hidden: !open.length });
  }
  for (const button of [approve, reject]) {
    button.onclick = async () => {
      controls.disabled = true;
      /** @type {string[]} */
      const ends = [];
      for (const each of open) ends.push(await each.decide(`${button.dataset.id}`, comment.value));
      const counted = ends.filter((end) => end === "counted").length;
      const done = `${button === approve ? "Approved" : "Rejected"} ${counted} of ${open.length}.`;
      outcome.textContent = counted < open.length ? `${done} The others say why not.` : done;
      const answered = open.filter((_, index) => ends[index] !== "failed");
      open = open.filter((_, index) => ends[index] === "failed");
      offer();
      outcome.focus();
      // One at a time, since a browser has few connections.
      for (const each of answered) await each.follow().catch(() => {});
    };
  }
  offer();
  const title = htmlNode("h1", { tabindex: "-1" }, `Decide ${cards.length} together`);
  return box("batch stack", title, htmlNode("ul", {}, ...cards.map(({ node }) => node)), controls, outcome);
}
