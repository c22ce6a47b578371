"""An MCP server at a URL: Streamable HTTP, or the HTTP+SSE of 2024.

A library's own message may quote the URL or a header, and either may hold a secret. So failures are put in our words.
"""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

import aiohttp
from aiohttp import ClientResponse
from yarl import URL

from toolpane import jsontext
from toolpane.apps.upstream import MODERN, Server
from toolpane.egress import Egress, FetchFailed
from toolpane.errors import Refused
from toolpane.upstream.connection import (
    BUSY_LINES,
    REST_SECONDS,
    Connection,
    Exchange,
    Json,
    Lines,
    Rejected,
    SessionLost,
)
from toolpane.upstream.mirrors import has_valid_mirrors, mirror_headers

if TYPE_CHECKING:
    from toolpane.upstream.accounts import Account

# Responses and notifications that may be on their way at once. A server that floods us with requests gets no more.
MAX_TOLD = 100
MAX_RESUMES = 100
CLOSE_SECONDS = 2

_POST = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
_GET = {"accept": "text/event-stream"}
_FAULTS = (aiohttp.ClientError, OSError, ValueError, Refused)


class Events:
    """Reads server-sent events, and keeps what is needed to resume them."""

    def __init__(self) -> None:
        self.last_id = ""
        self.retry_seconds = 1.0
        self.start()

    def start(self) -> None:
        self._lines, self._name = Lines(), b""
        self._data = bytearray()

    @property
    def size(self) -> int:
        """That of the event which is being read."""
        return len(self._data) + len(self._lines.rest)

    def feed(self, chunk: bytes) -> list[tuple[bytes, bytes]]:
        """Give the name and data of each event that this chunk completes."""
        events = []
        for line in self._lines.feed(chunk):
            field, colon, value = line.removesuffix(b"\r").partition(b":")
            value = value.removeprefix(b" ")
            if field == b"data":
                self._data += value + b"\n"
            elif not field and not colon:
                events += [(self._name or b"message", bytes(self._data[:-1]))] if len(self._data) > 1 else []
                self._name, self._data = b"", bytearray()
            elif field == b"event":
                self._name = value
            elif field == b"id":
                self.last_id = value.decode("latin-1")
            elif field == b"retry" and value.isdigit():
                self.retry_seconds = min(max(int(value[:9]) / 1000, 0.1), 30)
        return events


class HttpConnection(Connection):
    def __init__(self, server: Server, egress: Egress, account: "Account | None") -> None:
        super().__init__(server)
        self._egress, self._account = egress, account
        self._headers = {name.lower(): value for name, value in server.headers}
        self._session: dict[str, str] = {}
        # Where a server of 2024 takes messages. It answers them on its one stream.
        self._endpoint: asyncio.Future[URL] | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    async def open(self) -> None:
        try:
            self._url = URL(self.server.url)
            await self._egress.check(self._url.raw_host or "", self._url.port or 0)
        except OSError as error:
            raise self.failure(f"could not be reached: {error}") from None
        except ValueError:
            raise self.failure("has a URL that is not valid.") from None
        if self.server.transport == "sse":
            return await self._open_sse()
        try:
            return await self.shake_hands(modern_first=True)
        except Rejected as rejected:
            try:
                return await self._open_sse()
            except FetchFailed:
                raise rejected from None

    async def close(self) -> None:
        self.end("was disconnected.")
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._session:
            with contextlib.suppress(*_FAULTS):
                async with asyncio.timeout(CLOSE_SECONDS):
                    (await self._request("DELETE", self._url, self._usual_headers())).release()

    def send(self, message: Json, exchange: Exchange | None, tool: Json | None = None) -> None:
        if exchange:
            exchange.sending = self._start(self._post(message, exchange, tool))
        elif len(self._tasks) < len(self.pending) + MAX_TOLD:
            self._start(self._post(message, None, None))

    async def initialized(self) -> None:
        # Requests travel on connections of their own, and none may overtake this.
        await self._post({"jsonrpc": "2.0", "method": "notifications/initialized"}, None, None)
        if self._session:
            self._start(self._listen())

    async def listed(self, kind: str) -> dict[str, Json]:
        found = await super().listed(kind)
        return {name: each for name, each in found.items() if self.version != MODERN or has_valid_mirrors(each)}

    async def fetch_json(self, path: str) -> Any:
        """Get a path of the server's origin, with its credentials."""
        try:
            async with await self._request("GET", URL(f"{self._url.origin()}{path}"), {}) as response:
                if response.status != 200:
                    raise self.failure(f"answered with HTTP status {response.status}.")
                return jsontext.decode(await self._read(response))
        except _FAULTS as error:
            raise self._in_words(error) from None

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def _usual_headers(self) -> dict[str, str]:
        return self._session | {"mcp-protocol-version": self.version} if self.version else {}

    async def _post(self, message: Json, exchange: Exchange | None, tool: Json | None) -> None:
        headers = _POST | self._usual_headers() | (mirror_headers(message, tool) if self.version == MODERN else {})
        url = self._endpoint.result() if self._endpoint else self._url
        try:
            async with await self._request("POST", url, headers, jsontext.encode(message)) as response:
                if not self.version and (session := response.headers.get("mcp-session-id")):
                    self._session = {"mcp-session-id": session}
                if exchange and (response.status >= 300 or not self._endpoint):
                    await self._take_response(response, exchange, "mcp-session-id" in headers)
        except _FAULTS as error:
            if exchange:
                self.settle(exchange.id, self._in_words(error))
            if isinstance(error, aiohttp.ClientConnectorError) and not self.pending:
                self.end(f"could not be reached: {error.os_error}")

    async def _take_response(self, response: ClientResponse, exchange: Exchange, had_session: bool) -> None:
        status, kind = response.status, response.headers.get("content-type", "").partition(";")[0].strip().lower()
        if had_session and status in (400, 404):
            # MCP says 404. Many servers say 400, but that does not prove that the request was not acted on.
            if status == 404:
                self.settle(exchange.id, SessionLost(f"{self.server.label} has lost its session."))
            self._session = {}
            self.end(f"has lost its session (HTTP status {status}).")
        elif status in (401, 403):
            raise self.failure(f"refused the credentials (HTTP status {status}). Check the headers that it is sent.")
        elif kind == "text/event-stream" and status == 200:
            await self._take_stream(response, exchange)
        elif kind == "application/json" and (status == 200 or (status in (400, 404, 500) and self.version == MODERN)):
            self.receive(await self._read(response), exchange)
        if exchange.id not in self.pending:
            return
        if status >= 300:
            raise Rejected(f"{self.server.label} answered with HTTP status {status}.")
        raise Rejected(f"{self.server.label} did not answer as an MCP server does: it sent `{kind[:100]}`.")

    async def _take_stream(self, response: ClientResponse, exchange: Exchange) -> None:
        """Read a request's own stream. If it is cut, this asks for the rest, and never sends the request again."""
        events = Events()
        for _ in range(MAX_RESUMES):
            async with response:
                with contextlib.suppress(aiohttp.ClientPayloadError):
                    await self._read_events(response, events, lambda _, data: self.receive(data, exchange), exchange)
            if exchange.id not in self.pending:
                return
            if not events.last_id or self.version == MODERN:
                break
            await asyncio.sleep(events.retry_seconds)
            response = await self._get_stream(events)
        raise self.failure("broke off the connection.")

    async def _read_events(
        self,
        response: ClientResponse,
        events: Events,
        take: Callable[[bytes, bytes], None],
        exchange: Exchange | None = None,
    ) -> None:
        events.start()
        while chunk := await response.content.readany():
            found = events.feed(chunk)
            self._check_size(max([events.size, *(len(data) for _, data in found)]))
            for name, data in found:
                take(name, data)
            if exchange and exchange.id not in self.pending:
                if not response.content.at_eof():  # a connection is used again only if its response was read whole
                    async with asyncio.timeout(1):
                        await response.content.readany()
                return
            if chunk.count(b"\n") > BUSY_LINES:
                await asyncio.sleep(REST_SECONDS)

    async def _get_stream(self, events: Events) -> ClientResponse:
        resuming = {"last-event-id": events.last_id} if events.last_id else {}
        response = await self._request("GET", self._url, _GET | self._usual_headers() | resuming)
        if response.status == 200 and response.content_type == "text/event-stream":
            return response
        response.close()
        raise self.failure(f"answered with HTTP status {response.status}.")

    async def _listen(self) -> None:
        """Hear what a 2025 server says outside of any request, for as long as it offers a stream for that."""
        events = Events()
        with contextlib.suppress(*_FAULTS):
            while True:
                async with await self._get_stream(events) as response:
                    with contextlib.suppress(aiohttp.ClientError):
                        await self._read_events(response, events, lambda _, data: self.receive(data))
                self.on_change()  # it may have restarted
                await asyncio.sleep(events.retry_seconds)

    async def _open_sse(self) -> None:
        self.version = ""
        self._endpoint = endpoint = asyncio.get_running_loop().create_future()

        def take(name: bytes, data: bytes) -> None:
            if name != b"endpoint" or endpoint.done():
                return self.receive(data)
            if (url := self._url.join(URL(data.decode()))).origin() != self._url.origin():
                raise self.failure("wants its messages at another origin, which is not allowed.")
            return endpoint.set_result(url)

        async def listen() -> None:
            try:
                async with await self._get_stream(events := Events()) as response:
                    await self._read_events(response, events, take)
                raise self.failure("broke off the connection.")
            except _FAULTS as error:
                if not endpoint.done():
                    endpoint.set_exception(self._in_words(error))
                self.end("broke off the connection.")

        self._start(listen())
        await endpoint
        await self.shake_hands(modern_first=False)

    async def _request(
        self, method: str, url: URL, headers: dict[str, str], body: bytes | None = None
    ) -> ClientResponse:
        """Send a request. It goes again only after a refusal of its token, or a redirect within its origin."""
        token = await self._account.token() if self._account else None
        may_renew = may_follow = True
        while True:
            sent = self._headers | headers | ({"authorization": f"Bearer {token}"} if token else {})
            response = await self._egress.pool.request(method, url, headers=sent, data=body, allow_redirects=False)
            status = response.status
            if status in (307, 308) and may_follow and (moved := _same_origin(url, response)):
                self._url, url, may_follow = moved if url == self._url else self._url, moved, False
                response.release()
            elif status in (401, 403) and self._account and may_renew:
                response.release()
                challenge = ", ".join(response.headers.getall("www-authenticate", ()))
                if (token := await self._account.renewed(token, status, challenge)) is None:
                    return response
                may_renew = False
            elif response.headers.get("content-encoding", "identity") != "identity":
                response.close()
                raise self.failure("sent a compressed reply, which was not asked for.")
            else:
                return response

    async def _read(self, response: ClientResponse) -> bytes:
        body = bytearray()
        while chunk := await response.content.readany():
            body += chunk
            self._check_size(len(body))
        return bytes(body)

    def _check_size(self, size: int) -> None:
        if size > self.server.max_bytes:
            raise self.failure(f"sent over the limit of {self.server.max_bytes:,} bytes.")

    def _in_words(self, error: Exception) -> Refused:
        if isinstance(error, Refused):
            return error
        if isinstance(error, TimeoutError):
            return self.failure("did not answer in time.")
        if isinstance(error, aiohttp.ClientConnectorError):
            return self.failure(f"could not be reached: {error.os_error}")
        if isinstance(error, ValueError):
            return self.failure("was not asked, or could not be read: its URL, a header or its reply is not valid.")
        return self.failure("broke off the connection.")


def _same_origin(url: URL, redirect: ClientResponse) -> URL | None:
    moved = url.join(URL(redirect.headers.get("location", "")))
    return moved if moved.origin() == url.origin() else None
