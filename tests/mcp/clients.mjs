// Lists and calls with both official TypeScript clients: `node clients.mjs '[[url, tool, arguments], ...]'`.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { Client as OldClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as OldTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const info = { name: "check", version: "1" };
const clients = {
  modern: (url) => [new Client(info, { versionNegotiation: { mode: "auto" } }), new StreamableHTTPClientTransport(url)],
  legacy: (url) => [new Client(info), new StreamableHTTPClientTransport(url)],
  old: (url) => [new OldClient(info), new OldTransport(url)],
};

const seen = {};
for (const [kind, make] of Object.entries(clients)) {
  seen[kind] = [];
  for (const [url, name, args] of JSON.parse(process.argv[2])) {
    const [client, transport] = make(new URL(url));
    const errors = [];
    client.onerror = (error) => errors.push(error.message);
    await client.connect(transport);
    const tools = (await client.listTools()).tools.map((tool) => tool.name);
    const result = await client.callTool({ name, arguments: args });
    seen[kind].push({ version: transport.protocolVersion, tools, result, errors: [...errors] });
    await client.close();
  }
}
console.log(JSON.stringify(seen));
