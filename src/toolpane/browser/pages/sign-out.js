// Whoever uses the tab next must find no drafts in it.
addEventListener("submit", ({ target }) => {
  if (target instanceof HTMLFormElement && target.matches("[action^='/logout']")) sessionStorage.clear();
});
