import { mountRequest } from "./request.js";
import { pageChannel, pageData } from "./server.js";

mountRequest(/** @type {HTMLElement} */ (document.getElementById("request")), pageData(), pageChannel);
