import { ChatElement } from "../chat/element.js";
import { ChatServer } from "../chat/server.js";
import { pageData } from "./server.js";

customElements.define("toolpane-chat", ChatElement);

const { site, sites } = pageData();
const chat = /** @type {ChatElement} */ (document.querySelector("toolpane-chat"));
const place = () => Object.fromEntries(new URLSearchParams(location.search));

chat.studio = `/studio/${site}/new`;
chat.addEventListener("placechange", (event) => {
  const query = new URLSearchParams({
    ...(sites.length > 1 && { site }),
    .../** @type {CustomEvent} */ (event).detail,
  });
  if (location.search !== `?${query}`) history.pushState(null, "", `?${query}`);
});
addEventListener("popstate", () => chat.show(place()));
document.querySelector("select")?.addEventListener("change", ({ target }) => {
  location.search = `site=${/** @type {HTMLSelectElement} */ (target).value}`;
});
await chat.start(ChatServer.forMember(site), place());
chat.focus();
