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

/** @param {import("./request.js").Shown} shown */
function card({ html, view }) {
  const surface = new SurfaceElement();
  surface.show(valuesOf(view.surface), { interactive: false, imageHosts: view.imageHosts });
  const status = box("ask-status");
  /** @param {typeof view} now */
  const tell = (now) =>
    status.replaceChildren(
      htmlNode("span", { class: "badge", "data-variant": now.variant }, now.label),
      box("ask-note", now.note),
    );
  if (!view.canAnswer || view.note) tell(view);
  const alerts = view.alerts.map((text) =>
    htmlNode("p", { class: "alert ask-result", "data-variant": "warning" }, text),
  );
  const briefings = view.briefings.map((each) => resultNode(each, view.imageHosts));
  const node = htmlNode(
    "li",
    {},
    parsed(html).querySelector(".heading p") ?? "",
    ...alerts,
    ...briefings,
    surface,
    status,
  );

  /** Only one that failed is worth sending again. @param {string} button @param {string} comment */
  async function decide(button, comment) {
    try {
      // It names the revision that was read, so an approval does not count if the call has been edited since.
      const dataModel = { ...view.surface.data_model, comment };
      const reply = await pageChannel.answer(view.id, button, dataModel, view.stage);
      tell(reply);
      if (!reply.counted)
        status.append(htmlNode("p", { class: "problem" }, "Your answer came too late, and did not count."));
      return reply.counted ? "counted" : "late";
    } catch (/** @type {any} */ error) {
      status.replaceChildren(htmlNode("p", { class: "problem", role: "alert" }, error.message));
      return "failed";
    }
  }
  return { node, decide, isOpen: view.canAnswer };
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
      open = open.filter((_, index) => ends[index] === "failed");
      offer();
      outcome.focus();
    };
  }
  offer();
  const title = htmlNode("h1", { tabindex: "-1" }, `Decide ${cards.length} together`);
  return box("batch stack", title, htmlNode("ul", {}, ...cards.map(({ node }) => node)), controls, outcome);
}
