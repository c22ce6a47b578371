import { box, htmlNode, smallButton, withCode } from "../surface/dom.js";
import { SurfaceElement } from "../surface/element.js";
import { asList, isRecord, parseJson, writeJson } from "../surface/values.js";

/**
 * @typedef {{ text: string, surface: object | null, isError: boolean }} ShownResult
 * @typedef {object} AskView The server's `View`.
 * @property {string} id
 * @property {string} url
 * @property {string} status
 * @property {number} stage
 * @property {string} revision
 * @property {string} label
 * @property {string} variant
 * @property {string} note
 * @property {number} decided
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
 * @property {boolean | null} counted In the reply to an answer, whether it is the one on record.
 *
 * @typedef {object} AskChannel How a host reaches the server. A failure with `final` set is not worth retrying,
 * and one with `errors` has a message for each field at fault.
 * @property {(id: string, seen?: string) => Promise<AskView>} next Resolves once the ask differs from `seen`.
 * @property {(id: string, componentId: string, dataModel: object, stage?: number) => Promise<AskView>} answer
 * @property {(id: string, deed: "cancel" | "run-again") => Promise<AskView>} [act]
 * @property {(view: AskView) => void} [openPage] Set by a host whose answers are only relayed.
 *
 * @typedef {object} Press A press of a button whose outcome is not known yet.
 * @property {"answer" | "cancel" | "run-again"} deed
 * @property {string} name What the person would call it.
 * @property {AskView} on The ask as it was shown then.
 * @property {() => Promise<AskView>} send
 * @property {any} [failure] Why it got no reply.
 */

const RETRY_MILLISECONDS = 2000;

/** What has been entered in a form, by path. The tab keeps it through a reload. */
export class Draft {
  /** @type {Record<string, any>} */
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
    this.#attempt(() => sessionStorage.removeItem(this.#key));
    this.#attempt(() => sessionStorage.setItem(this.#key, writeJson(this.values)));
  }

  forget() {
    this.values = {};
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
    const content = result.isError ? withCode(result.text) : [result.text];
    return htmlNode("div", { class: "alert ask-result", "data-variant": result.isError && "error" }, ...content);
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
  #draft;
  /** The ask whose answer led to this one. @type {AskElement | undefined} */
  #previous;
  #hasSent = false;
  #hasRunAgain = false;
  /** Whether the call was edited under this person's eyes. A click that was on its way must not approve that. */
  #isUnseen = false;
  /** @type {Press | undefined} */
  #press;
  /** What became of the person's last press, unless it simply worked. */
  #notice = "";
  /** Why the ask cannot be followed just now. @type {any} */
  #outage;
  /** The button that is drawn as chosen. @type {string | null | undefined} */
  #chosen;
  /** Whether the fields hold what the person entered in vain, in place of the answer that counted. */
  #keepsEntries = false;
  #follower = 0;
  #id;

  /** @param {AskChannel} channel @param {string} id @param {AskView} [view] */
  constructor(channel, id, view) {
    super();
    this.#channel = channel;
    this.#id = id;
    this.#draft = new Draft(id);
    this.#surface.addEventListener("edit", (event) => this.#draft.keep(/** @type {CustomEvent} */ (event).detail));
    this.#surface.addEventListener("action", (event) => {
      event.stopPropagation();
      const { sourceComponentId, dataModel } = /** @type {CustomEvent} */ (event).detail;
      const { label } = componentsOf(this.#source).find((each) => `${each.id}` === sourceComponentId) ?? {};
      const name = typeof label === "string" && label ? `Your “${label}”` : "Your answer";
      const stage = this.#view?.stage;
      this.#send("answer", name, () => channel.answer(id, sourceComponentId, dataModel, stage));
    });
    this.append(this.#alerts, this.#briefings, this.#surface, this.#problem, this.#status, this.#sequel);
    if (view) this.#show(view);
    // By then its maker has put it on the page.
    setTimeout(() => this.#follow());
  }

  /** Follows the ask while it is open, in place of any earlier call. @param {boolean} isLost Whether to ask afresh. */
  async #follow(isLost = false) {
    const follower = ++this.#follower;
    while (this.isConnected && follower === this.#follower && (isLost || isOpen(this.#view))) {
      try {
        const view = await this.#channel.next(this.#id, isLost ? undefined : this.#view?.revision);
        if (follower !== this.#follower) return;
        this.#show(view);
        await this.#inquire();
        [isLost, this.#outage] = [false, undefined];
        this.#showProblem();
      } catch (/** @type {any} */ error) {
        if (follower !== this.#follower) return;
        [isLost, this.#outage] = [true, error];
        this.#showProblem();
        if (!mayPass(error)) return;
        await new Promise((resume) => setTimeout(resume, RETRY_MILLISECONDS));
      }
    }
  }

  /** Finds out what became of a press that got no reply. */
  async #inquire() {
    const [press, view] = [this.#press, this.#view];
    if (!press?.failure || !view) return;
    if (!hasMovedOn(view, press.on)) {
      const { failure } = press;
      const cause = failure instanceof TypeError || isSignedOut(failure) ? "" : ` ${failure.message}`;
      this.#notice = `${press.name} did not arrive. Try again.${cause}`;
    } else {
      const unlessEdited = (/** @type {any} */ error) => (error.status === 409 ? view : Promise.reject(error));
      // By now the same answer can change nothing, and its reply says whether it is the one that counted.
      this.#settle(press, press.deed === "answer" ? await press.send().catch(unlessEdited) : view);
    }
  }

  /** @param {Press} press @param {AskView} reply */
  #settle(press, reply) {
    if (press !== this.#press) return this.#show(reply);
    const hasLost = press.deed === "answer" ? !reply.counted : press.deed === "cancel" && reply.status !== "cancelled";
    this.#press = undefined;
    this.#notice = hasLost ? `${press.name} did not count: ${whyTooLate(reply)}.` : "";
    if (press.deed === "answer") {
      this.#keepsEntries = hasLost;
      if (!hasLost) this.#draft.forget();
    }
    this.#show(reply);
    this.#drawAnswer();
  }

  #showProblem() {
    const outage = this.#outage;
    /** @type {(Node | string)[]} */
    let parts = [this.#notice];
    if (isSignedOut(outage)) {
      const href = `/login?${new URLSearchParams({ next: location.pathname + location.search })}`;
      const unsent = isSignedOut(this.#press?.failure) ? ` ${this.#press?.name} did not count.` : "";
      parts = [`Your session has ended.${unsent} `];
      // A widget shows its host's own link.
      if (!outage.isHosts) parts.push(htmlNode("a", { href }, "Sign in and come back"), ".");
    } else if (outage?.final) parts = [outage.message];
    else if (outage && this.#press?.failure) {
      parts = [`Cannot reach the server. ${this.#press.name} may or may not have arrived. Trying again…`];
    } else if (outage) parts = [`${this.#notice} Cannot reach the server. Trying again…`.trim()];
    else if (this.#keepsEntries && this.#view?.chosen) {
      const reveal = () => {
        this.#keepsEntries = false;
        this.#drawAnswer();
        this.#showProblem();
        this.#status.focus({ preventScroll: true });
      };
      parts.push(smallButton("Show the answer that counted", reveal));
    }
    const line = box("ask-problem", ...parts);
    // The same words again would be read out again, and take the focus from the link.
    if (line.textContent === this.#problem.textContent) return;
    this.#problem.replaceChildren(line);
    this.#problem.hidden = !line.textContent;
  }

  /** @param {Press["deed"]} deed @param {string} name @param {() => Promise<AskView>} send */
  async #send(deed, name, send) {
    if (!this.#view || (this.#press && !this.#press.failure)) return;
    /** @type {Press} */
    const press = { deed, name, send, on: this.#view };
    const hadFocus = this.matches(":focus-within");
    const pressed = /** @type {HTMLElement | null | undefined} */ (this.#surface.shadowRoot?.activeElement);
    [this.#press, this.#notice, this.#hasSent] = [press, "", true];
    this.#hasRunAgain ||= deed === "run-again";
    this.#surface.interactive = false;
    this.#showProblem();
    let refusal;
    try {
      this.#settle(press, await send());
      this.#outage = undefined;
      if (deed === "run-again") this.#follow();
    } catch (/** @type {any} */ error) {
      if (mayPass(error)) {
        press.failure = this.#outage = error;
        this.#follow(true);
      } else {
        [refusal, this.#press] = [error, undefined];
        this.#drawAnswer();
      }
    }
    this.#surface.interactive = this.#takesInput();
    if (this.#surface.showErrors(refusal?.errors)) return;
    if (refusal) this.#notice = refusal.message;
    this.#showProblem();
    if (!this.#problem.hidden) this.#problem.scrollIntoView({ block: "nearest" });
    // A control that is disabled or drawn again loses the focus, which would send a keyboard back to the page's top.
    if (hadFocus && (this.matches(":focus-within") || document.activeElement === document.body))
      ((this.#takesInput() && pressed) || this.#status).focus({ preventScroll: true });
  }

  #takesInput() {
    const isSending = this.#press && !this.#press.failure;
    return (
      !isSending && !this.#isUnseen && !!this.#view?.canAnswer && !(this.#view.needsPage && this.#channel.openPage)
    );
  }

  /** @param {AskView} view */
  #show(view) {
    const before = this.#view;
    if (before && isStale(view, before, this.#hasRunAgain)) return;
    this.#view = view;
    const isNew = !before || (view.edition !== before.edition && !!view.surface);
    if (isNew) this.#take(view, before);
    const isOvertaken = before && !before.chosen && view.chosen && this.#press?.deed !== "answer";
    if (isOvertaken && !view.counted && !this.#keepsEntries && Object.keys(this.#draft.values).length) {
      this.#keepsEntries = true;
      this.#notice = "This was answered while you were filling it in. What you entered was not sent.";
    }
    this.#drawAnswer();
    if (view.status !== "pending") this.#draft.forget();
    else if (isNew && view.canAnswer) {
      for (const [path, value] of Object.entries(this.#draft.values)) this.#surface.write(path, value);
    }
    if (!before && this.#previous && isSentBack(this.#source, this.#previous.#source)) this.#replace(this.#previous);
    if (before?.revision === view.revision) return;
    this.#status.replaceChildren(...this.#statusOf(view));
    this.#alerts.replaceChildren(...this.#alertsOf(view));
    if (view.nextId) {
      const next = new AskElement(this.#channel, view.nextId);
      next.#previous = this;
      this.#sequel.replaceChildren(next);
    } else this.#sequel.replaceChildren(...(view.result ? [resultNode(view.result, view.imageHosts)] : []));
    this.dispatchEvent(new CustomEvent("askchange", { detail: view, bubbles: true }));
  }

  /** Starts over with a surface. Of what was typed, only the comment still fits. @param {AskView} view @param {AskView} [before] */
  #take(view, before) {
    const comment = before && view.canAnswer ? this.#draft.values["/comment"] : undefined;
    if (before) this.#draft.forget();
    this.#draft = new Draft(`${view.id}${view.edition}`);
    if (comment) this.#draft.keep({ path: "/comment", value: comment });
    this.#isUnseen ||= !!before && view.surface.data_model?.revision !== this.#source?.data_model?.revision;
    [this.#source, this.#chosen, this.#keepsEntries] = [view.surface, undefined, false];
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

  /** Drawing again would lose what the person has typed, so it waits for an answer that is not at their cost. */
  #drawAnswer() {
    if (!this.#view) return;
    const { imageHosts, dataModel, chosen, loaders, status } = this.#view;
    const isAnswered = chosen !== this.#chosen && !this.#keepsEntries && this.#press?.deed !== "answer";
    if (isAnswered || this.#chosen === undefined) {
      const surface = chosen ? withoutErrors(this.#source) : this.#source;
      this.#surface.show(surface, { imageHosts, dataModel: dataModel ?? undefined, chosen: chosen ?? undefined });
      this.#chosen = chosen;
    }
    this.#surface.interactive = this.#takesInput();
    for (const { id } of componentsOf(this.#source).filter(({ component }) => component === "Loader")) {
      // The server keeps no state for a Loader that cannot end its ask.
      const state = loaders[id] ?? { done: status !== "pending" };
      const error = chosen === `${id}` ? dataModel?.[`__loader_${id}_error`] : undefined;
      this.#surface.setLoader(`${id}`, { ...state, error, stopped: state.done && chosen !== `${id}` });
    }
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
      const withdraw = () => this.#send("cancel", "Your “Withdraw”", () => act(view.id, "cancel"));
      parts.push(smallButton("Withdraw", withdraw, { "data-variant": "ghost" }));
    }
    if (act && view.canRunAgain) {
      const runAgain = () => this.#send("run-again", "Your “Run again”", () => act(view.id, "run-again"));
      parts.push(smallButton("Run again", runAgain));
    }
    return parts;
  }
}

/** @param {AskView} [view] */
export const isOpen = (view) => !view || view.status === "pending" || view.status === "running";

/** @param {AskView} view @param {AskView} before */
const hasMovedOn = (view, before) =>
  view.status !== before.status ||
  view.decided !== before.decided ||
  (view.canRunAgain && view.revision !== before.revision);

/** Only Toolpane's own pages have a session. A widget's host page may give no token. @param {any} error */
const isSignedOut = (error) => !!error?.isHosts || (error?.status === 401 && !!document.body.dataset.person);

/** Whether a failure may be over later. The person may sign in again in another tab. @param {any} error */
const mayPass = (error) => !error.final || isSignedOut(error);

/** @param {AskView} view */
function whyTooLate({ status, surface }) {
  if (status === "pending" && surface?.data_model?.revision) return "this call had been edited, or had moved on";
  if (status === "pending") return "this approval had already moved on to its next stage";
  if (status === "expired") return "this had already expired";
  return status === "cancelled" ? "this had already been cancelled" : "this had already been answered";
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

/** Replies can cross on the way, and only “Run again” takes an ask back. @param {AskView} view @param {AskView} shown @param {boolean} mayRestart */
function isStale(view, shown, mayRestart) {
  if (view.status === "pending") return shown.status !== "pending" || view.decided < shown.decided;
  return view.status === "running" && (shown.status === "answered" || (shown.status === "failed" && !mayRestart));
}

if (!customElements.get("toolpane-ask")) customElements.define("toolpane-ask", AskElement);
