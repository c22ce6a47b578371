// Connects an official TypeScript client to the URL given. It prints where to sign in, and reads the callback's URL.
import { createInterface } from "node:readline";

const [generation, url, redirectUrl] = process.argv.slice(2);
const modules = { 1: ["sdk/client/index.js", "sdk/client/streamableHttp.js"], 2: ["client"] }[generation];
const loaded = await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)));
const { Client, StreamableHTTPClientTransport } = Object.assign({}, ...loaded);

const kept = {};
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "TypeScript client", redirect_uris: [redirectUrl] },
  redirectToAuthorization: (address) => console.log(String(address)),
};
for (const name of ["clientInformation", "tokens", "codeVerifier", "discoveryState"]) {
  authProvider[name] = () => kept[name];
  authProvider[`save${name[0].toUpperCase()}${name.slice(1)}`] = (value) => {
    kept[name] = value;
  };
}
const transport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
const client = () => new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: "auto" } });

const [first, input] = [transport(), createInterface({ input: process.stdin })[Symbol.asyncIterator]()];
await client()
  .connect(first)
  .catch((error) => {
    if (!kept.codeVerifier) throw error;
  });
const callback = new URL((await input.next()).value).searchParams;
await first.finishAuth(generation === "1" ? callback.get("code") : callback);

const connected = client();
await connected.connect(transport());
const call = () => connected.callTool({ name: "count-jars", arguments: { food: "plums" } });
const [before, refreshToken] = [await call(), kept.tokens.refresh_token];
kept.tokens.access_token = "no longer good";
const after = await call();
console.log(JSON.stringify({ results: [before, after], rotated: kept.tokens.refresh_token !== refreshToken }));
await connected.close();
