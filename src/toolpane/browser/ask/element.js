import { box, htmlNode, smallButton, textOrHide } from "../surface/dom.js";
import { SurfaceElement } from "../surface/element.js";
import { asList, isRecord, parseJson, writeJson } from "../surface/values.js";

/**
 * @typedef {{ text: string, surface: object | null, isError: boolean }} ShownResult
 * @typedef {object} AskView The server's `View`.
 * @property {string} id
 * @property {string} url
 * @property {string} status
 * @property {string} revision
 * @property {string} label
 * @property {string} variant
 * @property {string} note
 * @property {string[]} alerts
 * @property {ShownResult[]} briefings
 * @property {string} edition
 * @property {any} surface
 * @property {string[]} imageHosts
 * @property {Record<string, any> | null} dataModel
 * @property {string | null} chosen
 * @property {Record<string, import("../surface/display.js").LoaderState>} loaders
 * @property {ShownResult | null} result
 * @property {string | null} nextId
 * @property {boolean} canAnswer
 * @property {boolean} needsPage
 * @property {boolean} canCancel
 * @property {boolean} canRunAgain
 *
 * @typedef {object} AskChannel How a host reaches the server. A failure with `final` set is not worth retrying,
 * and one with `errors` has a message for each field at fault.
 * @property {(id: string, seen?: string) => Promise<AskView>} next Resolves once the ask differs from `seen`.
 * @property {(id: string, componentId: string, dataModel: object) => Promise<AskView>} answer
 * @property {(id: string, deed: "cancel" | "run-again") => Promise<AskView>} [act]
 * @property {(view: AskView) => void} [openPage] Set by a host whose answers are only relayed.
 */

const RETRY_MILLISECONDS = 2000;

/** What has been entered in an ask, by path. The tab keeps it through a reload. */
class Draft {
  /** @type {Record<string, unknown>} */
  values = {};
  #key;

  /** @param {string} id */
  constructor(id) {
    // Only on Toolpane's own pages can two people type into one ask.
    this.#key = `toolpane-draft ${id} ${document.body.dataset.person ?? ""}`;
    this.#attempt(() => Object.assign(this.values, parseJson(sessionStorage.getItem(this.#key) ?? "{}")));
  }

  /** @param {{ path: string, value: unknown }} edit */
  keep({ path, value }) {
    this.values[path] = value;
    // If the storage is full, no draft is better than an old one.
    this.forget();
    this.#attempt(() => sessionStorage.setItem(this.#key, writeJson(this.values)));
  }

  forget() {
    this.#attempt(() => sessionStorage.removeItem(this.#key));
  }

  /** @param {() => void} step */
  #attempt(step) {
    try {
      step();
    } catch {
      // A sandboxed frame has no storage, and a form works without it.
    }
  }
}

/** A result that waits for nobody. @param {ShownResult} result @param {string[]} imageHosts */
export function resultNode(result, imageHosts) {
  if (!result.surface) {
    return htmlNode("div", { class: "alert ask-result", "data-variant": result.isError && "error" }, result.text);
  }
  const element = new SurfaceElement();
  element.show(result.surface, { interactive: false, imageHosts });
  return element;
}

/** `<toolpane-ask>` shows an ask as the server has it, sends its answer, and goes on to whatever follows. */
export class AskElement extends HTMLElement {
  #surface = new SurfaceElement();
  #problem = htmlNode("div", { class: "alert", "data-variant": "error", role: "alert", hidden: "" });
  #status = htmlNode("div", { class: "ask-status", role: "status", tabindex: "-1" });
  #sequel = box("ask-sequel");
  #alerts = htmlNode("div", { class: "ask-sequel", "aria-live": "polite" });
  #briefings = box("ask-sequel");
  /** @type {AskChannel} */
  #channel;
  /** @type {any} */
  #source = null;
  /** @type {AskView | undefined} */
  #view;
  /** @type {Draft | undefined} */
  #draft;
  /** The ask whose answer led to this one. @type {AskElement | undefined} */
  #previous;
  #hasSent = false;
  /** Whether someone has edited the call under this person's eyes. A press that was on its way must not count. */
  #isUnseen = false;

  /** @param {AskChannel} channel @param {string} id @param {AskView} [view] */
  constructor(channel, id, view) {
    super();
    this.#channel = channel;
    this.#surface.addEventListener("edit", (event) => this.#draft?.keep(/** @type {CustomEvent} */ (event).detail));
    this.#surface.addEventListener("action", (event) => {
      event.stopPropagation();
      const { sourceComponentId, dataModel } = /** @type {CustomEvent} */ (event).detail;
      this.#send(() => channel.answer(id, sourceComponentId, dataModel));
    });
    this.append(this.#alerts, this.#briefings, this.#surface, this.#problem, this.#status, this.#sequel);
    if (view) this.#show(view);
    // By then its maker has put it on the page.
    setTimeout(() => this.#follow(id));
  }

  /** @param {string} id */
  async #follow(id) {
    let lost = false;
    while (this.isConnected && ["pending", "running", undefined].includes(this.#view?.status)) {
      try {
        this.#show(await this.#channel.next(id, lost ? undefined : this.#view?.revision));
        if (lost) textOrHide(this.#problem, "");
        lost = false;
      } catch (/** @type {any} */ error) {
        lost = true;
        textOrHide(this.#problem, error.final ? error.message : "Cannot reach the server. Trying again…");
        if (error.final) return;
        await new Promise((resume) => setTimeout(resume, RETRY_MILLISECONDS));
      }
    }
  }

  /** @param {() => Promise<AskView>} request */
  async #send(request) {
    const wasOver = ["interrupted", "failed"].includes(this.#view?.status ?? "");
    const hadFocus = this.matches(":focus-within");
    const pressed = /** @type {HTMLElement | null | undefined} */ (this.#surface.shadowRoot?.activeElement);
    this.#surface.interactive = false;
    textOrHide(this.#problem, "");
    this.#hasSent = true;
    let failure;
    try {
      const view = await request();
      this.#show(view, true);
      if (wasOver) this.#follow(view.id);
    } catch (/** @type {any} */ error) {
      failure = error;
    }
    this.#surface.interactive = this.#takesInput();
    if (this.#surface.showErrors(failure?.errors)) return;
    if (failure) {
      textOrHide(this.#problem, failure.message);
      this.#problem.scrollIntoView({ block: "nearest" });
    }
    // A control that is disabled or drawn again loses the focus, which would send a keyboard back to the page's top.
    if (hadFocus && (this.matches(":focus-within") || document.activeElement === document.body))
      ((this.#takesInput() && pressed) || this.#status).focus({ preventScroll: true });
  }

  #takesInput() {
    return !!this.#view?.canAnswer && !this.#isUnseen && !(this.#view.needsPage && this.#channel.openPage);
  }

  /** @param {AskView} view @param {boolean} isReply Whether it answers this person's own press. */
  #show(view, isReply = false) {
    const before = this.#view;
    if (before && isStale(view, before) && !(isReply && before.canRunAgain)) return;
    this.#view = view;
    const isNew = !before || (view.edition !== before.edition && !!view.surface);
    if (isNew) this.#take(view, before);
    // Drawing again would lose what the person has typed, so it happens only for a new surface or the answer.
    if (isNew || view.chosen !== before.chosen) {
      const { imageHosts, dataModel, chosen } = view;
      const surface = chosen ? withoutErrors(this.#source) : this.#source;
      this.#surface.show(surface, { imageHosts, dataModel: dataModel ?? undefined, chosen: chosen ?? undefined });
    }
    if (view.status !== "pending") this.#draft?.forget();
    else if (isNew && view.canAnswer) {
      for (const [path, value] of Object.entries(this.#draft?.values ?? {})) this.#surface.write(path, value);
    }
    this.#surface.interactive = this.#takesInput();
    for (const { id } of componentsOf(this.#source).filter(({ component }) => component === "Loader")) {
      // The server keeps no state for a Loader that cannot end its ask.
      const state = view.loaders[id] ?? { done: view.status !== "pending" };
      const error = view.chosen === `${id}` ? view.dataModel?.[`__loader_${id}_error`] : undefined;
      this.#surface.setLoader(`${id}`, { ...state, error, stopped: state.done && view.chosen !== `${id}` });
    }
    if (!before && this.#previous && isSentBack(this.#source, this.#previous.#source)) this.#replace(this.#previous);
    if (before?.revision === view.revision) return;
    this.#status.replaceChildren(...this.#statusOf(view));
    this.#alerts.replaceChildren(...this.#alertsOf(view));
    if (view.nextId) {
      const next = new AskElement(this.#channel, view.nextId);
      next.#previous = this;
      this.#sequel.replaceChildren(next);
    } else if (view.result) this.#sequel.replaceChildren(resultNode(view.result, view.imageHosts));
    else this.#sequel.replaceChildren();
    this.dispatchEvent(new CustomEvent("askchange", { detail: view, bubbles: true }));
  }

  /** Starts over with a surface. Of what was typed, only the comment still fits. @param {AskView} view @param {AskView} [before] */
  #take(view, before) {
    const comment = view.canAnswer ? this.#draft?.values["/comment"] : undefined;
    this.#draft?.forget();
    this.#draft = new Draft(`${view.id}${view.edition}`);
    if (comment) this.#draft.keep({ path: "/comment", value: comment });
    this.#isUnseen ||= !!before && view.surface?.data_model?.revision !== this.#source?.data_model?.revision;
    this.#source = view.surface;
    this.#briefings.replaceChildren(...view.briefings.map((each) => resultNode(each, view.imageHosts)));
  }

  /** @param {AskView} view */
  #alertsOf(view) {
    const alerts = view.alerts.map((text) =>
      htmlNode("div", { class: "alert ask-result", "data-variant": "warning" }, text),
    );
    if (!this.#isUnseen || !view.canAnswer) return alerts;
    const seen = box("ask-status");
    const goOn = () => {
      this.#isUnseen = false;
      this.#surface.interactive = this.#takesInput();
      seen.remove();
      this.#status.focus({ preventScroll: true });
    };
    seen.append(smallButton("Decide on the new values", goOn, { "data-variant": "primary" }));
    return [...alerts, seen];
  }

  /** Takes the place of the answered form, which would read as if it had been accepted. @param {AskElement} previous */
  #replace(previous) {
    // The person who sent it is taken to the error, unless they are typing something else by now.
    const { activeElement } = /** @type {any} */ (this.getRootNode());
    if (previous.#hasSent && !activeElement?.value) this.#surface.focusError();
    previous.#surface.remove();
    previous.#status.remove();
  }

  /** @param {AskView} view */
  #statusOf(view) {
    const { act, openPage } = this.#channel;
    const answersOnPage = !!openPage && view.canAnswer && view.needsPage;
    const parts = [
      htmlNode("span", { class: "badge", "data-variant": view.variant }, view.label),
      box("ask-note", view.note || (answersOnPage ? "This is answered on its own page." : "")),
    ];
    if (openPage && (answersOnPage || view.canRunAgain)) {
      parts.push(smallButton("Open in Toolpane", () => openPage(view), { "data-variant": "primary" }));
    }
    if (act && view.canCancel) {
      parts.push(smallButton("Withdraw", () => this.#send(() => act(view.id, "cancel")), { "data-variant": "ghost" }));
    }
    if (act && view.canRunAgain)
      parts.push(smallButton("Run again", () => this.#send(() => act(view.id, "run-again"))));
    return parts;
  }
}

/** @param {any} surface */
const componentsOf = (surface) => asList(surface?.components).filter(isRecord);

/** A form's errors are those of the answer before, so they go once it is answered again. @param {any} surface */
function withoutErrors(surface) {
  if (!surface?.errors) return surface;
  const components = componentsOf(surface).filter((each) => each.component !== "Alert" || each.variant !== "error");
  return { ...surface, components, errors: null };
}

/** Whether a surface is the form before it again, with errors. @param {any} surface @param {any} before */
function isSentBack(surface, before) {
  /** @param {any} each */
  const paths = (each) => `${componentsOf(each).flatMap(({ value }) => value?.path ?? [])}`;
  return !!surface?.errors && paths(surface) === paths(before);
}

/** Replies can cross on the way, and an ask never goes back. @param {AskView} view @param {AskView} shown */
function isStale(view, shown) {
  if (view.status === "pending") return shown.status !== "pending";
  return view.status === "running" && ["answered", "failed"].includes(shown.status);
}

if (!customElements.get("toolpane-ask")) customElements.define("toolpane-ask", AskElement);
