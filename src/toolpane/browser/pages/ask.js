import { AskElement } from "../ask/element.js";
import { pageChannel, pageData } from "./server.js";

const view = pageData();
document.getElementById("ask")?.append(new AskElement(pageChannel, view.id, view));
