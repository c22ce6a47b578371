// What the chat shows before its first message.
import { box, htmlNode, withCode } from "../surface/dom.js";
import { button, gist } from "./parts.js";

/**
 * @import {Tool} from "./composer.js"
 * @typedef {{ id: string, name: string, description: string, starters: string[], hasModel: boolean }} Agent
 * @typedef {{ user: string, agents: Agent[], noModel: string, mayCreate: boolean }} About
 */

const SUGGESTED = 6;

/** @param {string} title @param {string} text @param {(Node | string)[]} rest */
const greeting = (title, text, ...rest) =>
  box("welcome", box("", htmlNode("h2", {}, title), htmlNode("p", { class: "muted" }, text)), ...rest);

/**
 * @param {About} about @param {Agent} agent @param {Tool[]} tools
 * @param {{ send: (text: string) => void, choose: (tool: Tool) => void }} deeds
 */
export function welcome(about, agent, tools, { send, choose }) {
  const starters = agent.hasModel ? agent.starters : [];
  const tiles = starters.length
    ? starters.map((text) => button([text], () => send(text), { class: "tile" }))
    : suggested(tools).map((tool) => {
        const content = [
          htmlNode("strong", {}, tool.title),
          htmlNode("span", { class: "muted" }, gist(tool.description)),
        ];
        return button(content, () => choose(tool), { class: "tile" });
      });
  const hint = !starters.length && tiles.length ? "Pick a tool to run it." : "";
  const noModel = agent.hasModel ? "" : box("alert muted", ...withCode(about.noModel));
  return greeting(agent.name, `${agent.description} ${hint}`.trim(), box("tiles", ...tiles), noModel);
}

/** Those that run at one click come first. @param {Tool[]} tools */
const suggested = (tools) => tools.toSorted((one, other) => +one.needsForm - +other.needsForm).slice(0, SUGGESTED);

/** @param {About} about @param {string} studio The address at which an agent is made. */
export function noAgent({ mayCreate }, studio) {
  const create = htmlNode("a", { class: "button", "data-variant": "primary", href: studio }, "Create an agent");
  const text = "An agent is instructions, a model and the tools of your apps.";
  return mayCreate
    ? greeting("No agents yet", text, box("", create))
    : greeting("No agents yet", `${text} Ask a member or an admin of the site to create one.`);
}
