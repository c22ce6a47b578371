// Firefox ignores `blocking="render"`, and draws a page before its scripts have run. A switch that is flipped then would
// not be saved, so pages.css hides forms from the pointer and the keyboard until this, the last script, has run.
document.documentElement.dataset.ready = "";
// A field that was hidden when the page was first drawn has missed its turn.
/** @type {HTMLElement | null} */ (document.querySelector("[autofocus]"))?.focus();
