import { box, htmlNode, smallButton } from "./dom.js";

/** @import {Draw, Part} from "./model.js" */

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
