// The server writes times in UTC. This shows them in the reader's own zone.
const format = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function localize() {
  for (const node of document.querySelectorAll("time[datetime]:not([title])")) {
    const at = new Date(node.getAttribute("datetime") ?? "");
    node.setAttribute("title", at.toISOString());
    node.textContent = format.format(at);
  }
  // An option can hold no element, so its time comes as an attribute, in seconds.
  for (const node of document.querySelectorAll("option[data-at]")) {
    node.append(` · ${format.format(Number(node.getAttribute("data-at")) * 1000)}`);
    node.removeAttribute("data-at");
  }
}

localize();
new MutationObserver(localize).observe(document.body, { childList: true, subtree: true });
