import { keepFresh, pageData } from "./server.js";

keepFresh("/asks/changes", pageData(), ({ html }) => {
  const inbox = /** @type {HTMLElement} */ (document.getElementById("inbox"));
  const focused = document.activeElement?.getAttribute("href");
  // The server's own template, in which users' text is already escaped.
  inbox.innerHTML = html;
  if (focused) /** @type {HTMLElement | null} */ (inbox.querySelector(`[href="${CSS.escape(focused)}"]`))?.focus();
});
