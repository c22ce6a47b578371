// Brings a page up to date in place, so that the focus, a click under way and typed text all survive.

/** Tells an element from its siblings. A row goes by its first control, whose label names the row's subject.
 * @param {Node} node */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const labelled = node.matches("tr") ? node.querySelector("[aria-label]") : node;
  const names = (node.matches("option") ? ["value"] : ["id", "class", "name", "action"]).map((name) =>
    node.getAttribute(name),
  );
  return JSON.stringify([node.localName, labelled?.getAttribute("aria-label"), names]);
}

/** Makes `shown` like `fresh`. What matches the selector `kept` stays as it is.
 * @param {Element} shown @param {Element} fresh @param {string} kept */
export function patch(shown, fresh, kept) {
  for (const name of shown.getAttributeNames())
    if (!fresh.hasAttribute(name) && !["open", "tabindex"].includes(name)) shown.removeAttribute(name);
  for (const { name, value } of fresh.attributes)
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);

  /** @param {Element} parent */
  const children = (parent) =>
    [...parent.childNodes].filter((node) => !(node instanceof Element && node.matches(kept)));
  const left = children(shown);
  for (const node of children(fresh)) {
    const wanted = identity(node);
    const at = node instanceof Element ? left.findIndex((each) => identity(each) === wanted) : -1;
    if (at >= 0) {
      for (const gone of left.splice(0, at)) gone.remove();
      patch(/** @type {Element} */ (left.shift()), /** @type {Element} */ (node), kept);
    } else if (node.isEqualNode(left[0] ?? null)) left.shift();
    else shown.insertBefore(node, left[0] ?? null);
  }
  for (const gone of left) gone.remove();
}
