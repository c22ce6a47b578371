import { ChatElement } from "../chat/element.js";
import { ChatServer } from "../chat/server.js";
import { pageData } from "./server.js";

customElements.define("toolpane-chat", ChatElement);

const { site, sites } = pageData();
const chat = /** @type {ChatElement} */ (document.querySelector("toolpane-chat"));
const place = () => Object.fromEntries(new URLSearchParams(location.search));

chat.studio = `/studio/${site}/new`;
/** @param {Event} event */
const addressOf = (event) =>
  `?${new URLSearchParams({ ...(sites.length > 1 && { site }), .../** @type {CustomEvent} */ (event).detail })}`;
chat.addEventListener("placechange", (event) => {
  if (location.search !== addressOf(event)) history.pushState(null, "", addressOf(event));
});
// A new entry in the history would lead Back to the same dead end for ever.
chat.addEventListener("placegone", (event) => history.replaceState(null, "", addressOf(event)));
addEventListener("popstate", () => chat.show(place()));
document.querySelector("select")?.addEventListener("change", ({ target }) => {
  location.search = `site=${/** @type {HTMLSelectElement} */ (target).value}`;
});
await chat.start(ChatServer.forMember(site), place());
chat.focus();
