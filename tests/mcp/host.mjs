// An MCP Apps host made of the official client and AppBridge, as strict as the specification lets one be.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { AppBridge, getToolUiResourceUri, PostMessageTransport } from "@modelcontextprotocol/ext-apps/app-bridge";

const DEFAULT_CSP =
  "default-src 'none'; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; " +
  "img-src 'self' data:; media-src 'self' data:; connect-src 'none'";
const info = { name: "host", version: "1" };
const capabilities = { extensions: { "io.modelcontextprotocol/ui": { mimeTypes: ["text/html;profile=mcp-app"] } } };

class Host {
  messages = [];
  links = [];
  refusesLinks = false;
  isOffline = false;

  async connect(url, mode) {
    this.client = new Client(info, { capabilities, versionNegotiation: { mode } });
    await this.client.connect(new StreamableHTTPClientTransport(new URL(url)));
  }

  async call(name, args, options) {
    const { tools } = await this.client.listTools();
    const uri = getToolUiResourceUri(tools.find((tool) => tool.name === name));
    this.html = (await this.client.readResource({ uri })).contents[0].text;
    this.result = await this.client.callTool({ name, arguments: args });
    await this.show(options);
    return this.result;
  }

  /** Shows the last result in a new frame, as a host does when a chat is reopened. */
  async show({ context = {}, drop = [] } = {}) {
    await this.bridge?.close();
    const frame = document.createElement("iframe");
    frame.title = "View";
    frame.sandbox = "allow-scripts";
    frame.style = "width: 100%; height: 0; border: 0";
    document.body.replaceChildren(frame);
    const passed = (result) => Object.fromEntries(Object.entries(result).filter(([key]) => !drop.includes(key)));
    const offers = { serverTools: {}, openLinks: {}, message: { text: {} } };
    const bridge = new AppBridge(null, info, offers, { hostContext: context });
    bridge.oncalltool = async (params, { mcpReq }) => {
      if (this.isOffline) throw new Error("Offline");
      return passed(await this.client.callTool(params, { signal: mcpReq.signal }));
    };
    bridge.onmessage = async (message) => {
      this.messages.push(message);
      return {};
    };
    bridge.onopenlink = async ({ url }) => {
      this.links.push(url);
      return { isError: this.refusesLinks };
    };
    bridge.onsizechange = ({ height }) => Object.assign(frame.style, { height: `${height}px` });
    bridge.oninitialized = async () => {
      await bridge.sendToolInput({ arguments: {} });
      await bridge.sendToolResult(passed(this.result));
    };
    await bridge.connect(new PostMessageTransport(frame.contentWindow, frame.contentWindow));
    frame.srcdoc = this.html.replace("<meta", `<meta http-equiv="Content-Security-Policy" content="${DEFAULT_CSP}">$&`);
    this.bridge = bridge;
  }
}

window.host = new Host();
