// Draws the surfaces that an admin or an auditor may read. Nothing on them can be pressed.
import { SurfaceElement } from "../surface/element.js";
import { pageData } from "./server.js";

for (const { surface, dataModel, chosen } of pageData()) {
  const element = new SurfaceElement();
  element.show(surface, { interactive: false, dataModel: dataModel ?? undefined, chosen });
  document.getElementById("surface")?.append(element);
}
