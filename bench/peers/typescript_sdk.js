// The official TypeScript SDK at its fastest: JSON replies, no framework, no sign-in and no log.
// Arguments: `stateless` or `session`, and the port.
import { serve } from "@hono/node-server";
import { createMcpHandler, McpServer, WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/server";
import { z } from "zod";
import { showCard } from "../apps/script/src/index.js";

const [mode, port] = process.argv.slice(2);
const inputSchema = z.object({ title: z.string(), status: z.string(), progress: z.number() });

function makeServer() {
  const server = new McpServer({ name: "cards", version: "1" });
  server.registerTool("show_card", { description: "Show how a release stands.", inputSchema }, async (given) => {
    const { content, __surface } = showCard(given);
    return { content, _meta: { surface: __surface } };
  });
  return server;
}

async function connected(sessionIdGenerator) {
  const transport = new WebStandardStreamableHTTPServerTransport({ sessionIdGenerator, enableJsonResponse: true });
  await makeServer().connect(transport);
  return transport;
}

const modern = createMcpHandler(makeServer);
let session;

async function fetch(request) {
  const options = { parsedBody: await request.json() };
  if (request.headers.has("mcp-method")) return modern.fetch(request, options);
  if (mode === "session" && options.parsedBody.method === "initialize") session = await connected(() => "only");
  return (session ?? (await connected())).handleRequest(request, options);
}

serve({ fetch, port: Number(port), hostname: "127.0.0.1" });
