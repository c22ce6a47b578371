"""A client of HTTP and MCP that is cheaper than any server under test, so that it keeps each one busy."""

import asyncio
import itertools

import httptools
from msgspec.json import decode, encode

MODERN, LEGACY = "2026-07-28", "2025-11-25"
CAPABILITIES = {"elicitation": {"form": {}}}
GREETING = {"protocolVersion": LEGACY, "capabilities": CAPABILITIES, "clientInfo": {"name": "bench", "version": "1"}}

_ids = itertools.count(1)


def message(method, params):
    return encode({"jsonrpc": "2.0", "id": next(_ids), "method": method, "params": params})


def check(reply, *expected):
    if not all(text in reply for text in expected):
        raise SystemExit(f"A reply lacks one of {expected}: {reply[:2000]}")
    return reply


class Connection(asyncio.Protocol):
    """One request at a time. `hear` gets each part of a reply's body as it comes."""

    def connection_made(self, transport):
        self.transport, self._parser, self._reply = transport, httptools.HttpResponseParser(self), None
        self._host = "{}:{}".format(*transport.get_extra_info("peername"))

    def data_received(self, data):
        self._parser.feed_data(data)

    def request(self, line, headers, body=b"", hear=None):
        head = f"{line} HTTP/1.1\r\nHost: {self._host}\r\nContent-Length: {len(body)}\r\n{headers}\r\n"
        self.transport.write(head.encode() + body)
        self._reply, self._parts, self._hear = asyncio.Future(), [], hear
        self.headers = {}
        return self._reply

    def on_header(self, name, value):
        self.headers[name.lower()] = value

    def on_body(self, part):
        self._parts.append(part)
        if self._hear:
            self._hear(part)

    def on_message_complete(self):
        status, body = self._parser.get_status_code(), b"".join(self._parts)
        if status < 300:
            self._reply.set_result(body)
        else:
            self._reply.set_exception(RuntimeError(f"HTTP {status}: {body[:2000]}"))

    def connection_lost(self, error):
        if self._reply and not self._reply.done():
            self._reply.set_exception(ConnectionError("The server hung up."))


async def connect(port):
    return (await asyncio.get_running_loop().create_connection(Connection, "127.0.0.1", port))[1]


class Session:
    """An MCP client of one target. All its connections share it, and in 2025 they share its session id."""

    def __init__(self, target, version, capabilities=CAPABILITIES):
        self.target, self.version = target, version
        stated = {"protocolVersion": MODERN, "clientCapabilities": capabilities}
        self._meta = {f"io.modelcontextprotocol/{key}": value for key, value in stated.items()}
        self._line = f"POST {target.path}"
        self._headers = "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
        self._headers += f"MCP-Protocol-Version: {version}\r\n{target.headers}"

    async def open(self):
        if self.version == LEGACY:
            connection = await connect(self.target.port)
            await self.request(connection, "initialize", GREETING)
            if session_id := connection.headers.get(b"mcp-session-id"):
                self._headers += f"Mcp-Session-Id: {session_id.decode()}\r\n"
            await self._send(connection, {"method": "notifications/initialized"})
            connection.transport.close()
        return self

    def request(self, connection, method, params, hear=None):
        return connection.request(self._line, *self.encoded(method, params), hear)

    def encoded(self, method, params):
        """The headers and the body of a request."""
        headers = self._headers
        if self.version == MODERN:
            headers += f"Mcp-Method: {method}\r\n" + (f"Mcp-Name: {params['name']}\r\n" if "name" in params else "")
            params = params | {"_meta": self._meta}
        return headers, message(method, params)

    def call(self, connection, name, **arguments):
        return self.request(connection, "tools/call", {"name": name, "arguments": arguments})

    async def call_and_answer(self, connection, spare, params, content):
        """Calls a tool that prompts the user, and accepts with the content."""
        response = {"action": "accept", "content": content}
        if self.version == MODERN:
            asked = decode(await self.request(connection, "tools/call", params))["result"]
            retry = {"inputResponses": dict.fromkeys(asked["inputRequests"], response)}
            retry |= {"requestState": asked["requestState"]} if "requestState" in asked else {}
            return await self.request(connection, "tools/call", params | retry)
        parts = asyncio.Queue()
        reply = self.request(connection, "tools/call", params, parts.put_nowait)
        prompt = check(await parts.get(), b"elicitation/create")
        await self._send(spare, {"id": decode(prompt.partition(b"data: ")[2])["id"], "result": response})
        return await reply

    def _send(self, connection, fields):
        return connection.request(self._line, self._headers, encode({"jsonrpc": "2.0", **fields}))
