// Stands in for an MCP Apps host. Each function returns the ms until a text is on the screen.
const frame = document.createElement("iframe");
const roots = (root) => [
  root,
  ...[...root.querySelectorAll("*")].flatMap((n) => (n.shadowRoot ? roots(n.shadowRoot) : [])),
];
const find = (selector) => roots(frame.contentDocument).flatMap((root) => [...root.querySelectorAll(selector)]);

async function untilPainted(selector, text, start) {
  const started = performance.now();
  start();
  do {
    await new Promise(requestAnimationFrame);
    if (performance.now() - started > 20_000) throw new Error(`${text} did not appear`);
  } while (!find(selector).some((node) => node.textContent === text && node.checkVisibility()));
  await new Promise((painted) => setTimeout(painted));
  return performance.now() - started;
}

window.show = (result, selector, text) => {
  addEventListener("message", ({ source, data }) => {
    const send = (message) => source.postMessage({ jsonrpc: "2.0", ...message }, "*");
    if (!result) return;
    if (data.method === "ui/initialize") send({ id: data.id, result: {} });
    if (data.method === "ui/notifications/initialized")
      send({ method: "ui/notifications/tool-result", params: result });
  });
  return untilPainted(selector, text, () => {
    document.body.append(Object.assign(frame, { srcdoc: window.view, width: 900, height: 700 }));
  });
};

window.sortBy = (header, text) => {
  const button = find("th button").find((node) => node.textContent === header);
  return untilPainted("tbody tr:first-child td", text, () => button.click());
};
