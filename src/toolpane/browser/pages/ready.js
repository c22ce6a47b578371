// Firefox ignores `blocking="render"`, and draws a page before its scripts have run. A switch that is flipped then would
// not be saved, so pages.css keeps clicks away from forms until this, the last script, has run.
document.documentElement.dataset.ready = "";
