import { htmlNode } from "../surface/dom.js";

const NEAR_END_PIXELS = 40;
// Above a surface, this leaves room for the line that names its tool.
const HEADROOM_PIXELS = 40;

/** Keeps what is new in view, until the person scrolls up to read or unfolds something. */
export class Scroller {
  follows = false;
  #content;

  /** @param {HTMLElement} content */
  constructor(content) {
    this.#content = content;
    this.node = htmlNode("div", { class: "scroller", tabindex: 0 }, content);
    let before = 0;
    this.node.onscroll = () => {
      const { scrollTop, scrollHeight, clientHeight } = this.node;
      if (scrollHeight - scrollTop - clientHeight < NEAR_END_PIXELS) this.follows = true;
      else if (scrollTop < before) this.follows = false;
      before = scrollTop;
    };
    content.onclick = ({ target }) => {
      if (/** @type {Element} */ (target).closest("summary")) this.follows = false;
    };
    const resized = new ResizeObserver(() => this.follows && this.#catchUp());
    for (const node of [content, this.node]) resized.observe(node);
  }

  toEnd() {
    this.follows = true;
    this.node.scrollTop = this.node.scrollHeight;
  }

  /** Text is followed to its end, but a tall surface is read from its top. */
  #catchUp() {
    const last = [...this.#content.querySelectorAll(".entries > :last-child toolpane-surface, .tool-form")].at(-1);
    const below = last && last.getBoundingClientRect().top - this.node.getBoundingClientRect().top - HEADROOM_PIXELS;
    this.node.scrollTop += Math.max(0, below ?? this.node.scrollHeight);
  }
}
