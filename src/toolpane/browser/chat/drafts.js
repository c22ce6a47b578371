// What the tab remembers of a chat, through a reload or a sign-in.

/** @param {string} name @returns {any} */
export function recall(name) {
  try {
    return JSON.parse(sessionStorage.getItem(`toolpane-chat ${name}`) ?? "null");
  } catch {
    return null; // the browser is set to keep nothing
  }
}

/** @param {string} name @param {unknown} value */
export function remember(name, value) {
  try {
    sessionStorage.removeItem(`toolpane-chat ${name}`);
    if (value) sessionStorage.setItem(`toolpane-chat ${name}`, JSON.stringify(value));
  } catch {
    // The chat works without storage.
  }
}

/** An idempotency key: the server does nothing for one that it has had. `randomUUID` would need HTTPS. */
export const newKey = () => crypto.getRandomValues(new BigUint64Array(2)).join("-");

/** A conversation's unsent text, and the last message for as long as the server may not have it. */
export class Draft {
  text = "";
  /** @type {{ text: string, key: string, isOnItsWay: boolean } | undefined} */
  #sent;
  #name;

  /** @param {string} name */
  constructor(name) {
    this.#name = name;
    ({ text: this.text = "", sent: this.#sent } = recall(name) ?? {});
    this.giveBack();
  }

  /** @param {string} text */
  write(text) {
    this.text = text;
    remember(this.#name, (text || this.#sent) && { text, sent: this.#sent });
  }

  /** @param {string} name */
  rename(name) {
    remember(this.#name, null);
    this.#name = name;
    this.write(this.text);
  }

  /** Takes the text to be sent, and returns its key. A message that is sent again keeps its key. */
  take() {
    const key = this.#sent?.text === this.text ? this.#sent.key : newKey();
    this.#sent = { text: this.text, key, isOnItsWay: true };
    this.write("");
    return key;
  }

  /** Puts back a message that is not known to have arrived. */
  giveBack() {
    if (!this.#sent?.isOnItsWay) return;
    this.#sent.isOnItsWay = false;
    this.write(this.#sent.text + this.text);
  }

  /** Forgets the last message if it is among those that have arrived. @param {string[]} keys */
  confirm(keys) {
    const sent = this.#sent;
    if (!sent || !keys.includes(sent.key)) return false;
    this.#sent = undefined;
    this.write(!sent.isOnItsWay && this.text === sent.text ? "" : this.text);
    return true;
  }
}
