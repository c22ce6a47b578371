import { pageData, request } from "./server.js";
import { byId, onSubmit } from "./studio-forms.js";

const { site } = pageData();

byId("site")?.addEventListener("change", () => location.assign(`?site=${byId("site").value}`));

byId("import")?.addEventListener("click", () => {
  byId("import").ariaExpanded = String(!byId("importing").toggleAttribute("hidden"));
  byId("file").focus();
});

onSubmit(byId("importing"), async () => {
  const path = `/studio/${site}/import${byId("replace").checked ? "?replace" : ""}`;
  const { id } = await request(path, { method: "POST", body: byId("file").files[0] });
  location.assign(`/studio/${site}/agents/${id}`);
});
