// Shows in the top bar how many asks wait for this person.
import { htmlNode } from "../surface/dom.js";
import { request } from "./server.js";

const badge = htmlNode("span", { class: "inbox-count" });
document.querySelector(".top a[href='/asks']")?.append(badge);

/** @param {string} count */
export function showCount(count) {
  badge.textContent = count && ` ${count}`;
}

// A count that cannot be read is left as it was.
const refresh = () => document.hidden || request("/asks/count").then(showCount, () => {});

// The inbox keeps it fresh itself. Other pages hold no connection open for it, since a browser has only six.
if (location.pathname !== "/asks") {
  refresh();
  document.addEventListener("visibilitychange", refresh);
  document.addEventListener("askchange", refresh);
  setInterval(refresh, 60_000);
}
