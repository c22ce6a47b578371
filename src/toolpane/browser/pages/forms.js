// Keeps a double click, a reload and Back from sending a form again. The server has its own guard.

// After the first click, another row's button or a dialog's may lie under the pointer.
addEventListener(
  "click",
  (event) => {
    const button = /** @type {Element} */ (event.target).closest("form[method=post] button, .admin ~ dialog button");
    if (!button || event.detail < 2) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

// A page that came as the reply to a form is reloaded, or gone back to, by a plain GET.
const { address } = document.body.dataset;
if (address !== undefined) history.replaceState(null, "", address || location.href);

// A page that the browser has kept whole holds used keys, and perhaps a token.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted && document.querySelector("form[method=post]")) location.reload();
});
