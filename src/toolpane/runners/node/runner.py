"""Runs a call as a job of the pool, and serves what the running JavaScript asks of the server."""

from __future__ import annotations

import asyncio
import logging
import time
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from toolpane import jsontext
from toolpane.apps.model import NodeHandler
from toolpane.errors import NotConnected, Refused, ToolError
from toolpane.runners.fetch import send
from toolpane.runners.forge_remotes import installation_id, request_remote
from toolpane.runners.invocation import Invocation
from toolpane.runners.node.kvs import serve_kvs
from toolpane.runners.node.pool import Job, Pool

if TYPE_CHECKING:
    import httpx2

    from toolpane.automations.host import Function

_VALUE = ord("v")
FETCH_SECONDS = 55

# By the target's type, or by the start of a path at Atlassian's gateway.
_NOT_SERVED = {
    "sql": "Forge SQL",
    "os": "Forge Object Store",
    "fcc": "Forge Containers",
    "tpp": "external authentication (`withProvider`)",
    "/forge/entities/": "the old `storage` of `@forge/api`; use `@forge/kvs`",
    "/webhook/queue/": "Forge queues (`@forge/events`)",
    "/graphql": "Atlassian's GraphQL gateway (`requestGraph`, web triggers)",
}
# The client sets these itself.
_TRANSFER_HEADERS = {"host", "content-length", "transfer-encoding", "connection", "accept-encoding"}

log = logging.getLogger("toolpane")


class JavaScriptError(Exception):
    """An error that a JavaScript handler threw. Its message is the stack trace."""


class Thrown(Struct):
    name: str
    message: str
    stack: str


class CodeOutcome(Struct):
    printed: str
    value: Any = None
    failure: str | None = None


class Node:
    def __init__(self, processes: int, call_seconds: float) -> None:
        self._pool = Pool(processes)
        self._call_seconds = call_seconds
        self._setups: dict[tuple[str, str], bytes] = {}

    async def run(self, handler: NodeHandler, payload: dict[str, Any], invocation: Invocation) -> msgspec.Raw:
        """Run a handler, and return its value, still as JSON."""
        if handler.prepare:
            payload = handler.prepare(payload, invocation.context)
        setup = self._setups.get((invocation.site.id, invocation.version)) or await self._set_up(invocation)
        call = (
            handler.key,
            payload,
            invocation.user.as_json(),
            time.time() + self._call_seconds,
            invocation.about_call(),
        )
        return await self._run_job(setup, handler.bundle.line, b"h%b\n" % jsontext.encode(call), invocation)

    async def run_code(self, function: Function, parameters: dict[str, Any], invocation: Invocation) -> CodeOutcome:
        line = b"c%b\n" % jsontext.encode((function.source, parameters))
        return msgspec.json.decode(await self._run_job(_setup(invocation, {}), b"", line, invocation), type=CodeOutcome)

    def forget_secrets(self) -> None:
        """Drop the cached secrets. A process with outdated ones gets no more calls, and ends once idle."""
        self._setups = {}

    async def close(self) -> None:
        await self._pool.close()

    async def _set_up(self, invocation: Invocation) -> bytes:
        setups = self._setups  # so a read that a change overtakes fills a discarded cache
        secrets = await invocation.services.vault.database.read(invocation.secrets.read_all)
        setup = setups[invocation.site.id, invocation.version] = _setup(invocation, secrets)
        return setup

    async def _run_job(self, setup: bytes, code: bytes, line: bytes, invocation: Invocation) -> msgspec.Raw:
        requests = Requests(invocation)
        job = Job(line, invocation.user.id, requests.serve, asyncio.get_running_loop().create_future())
        last = await self._pool.run((setup, code), job)
        if last[0] == _VALUE:
            return msgspec.Raw(last[1:])
        thrown = msgspec.json.decode(last[1:], type=Thrown)
        if thrown.name == "ToolError":
            raise ToolError(thrown.message)
        # Handlers often wrap an error in one of their own, and the person must still hear where to connect.
        raise requests.unconnected or JavaScriptError(thrown.stack)


def _setup(invocation: Invocation, secrets: dict[str, str]) -> bytes:
    setup = {
        "site": invocation.site,
        "appId": invocation.app.id,
        "version": invocation.version,
        "installationId": installation_id(invocation),
        "scopes": invocation.app.scopes,
        "isLocal": invocation.services.vault.local,
        "variables": invocation.app.variables,
        "secrets": secrets,
    }
    return b"s%b\n" % jsontext.encode(setup)


class Target(Struct, rename="camel"):
    type: str
    provider: str | None = None
    remote: str | None = None
    account_id: str | None = None
    context_ari: str | None = None


class Request(Struct):
    target: Target
    path: str = ""
    method: str = "GET"
    headers: dict[str, str] = {}
    body: bytes | None = None
    redirect: str = "follow"
    progress: tuple[float, float | None, str | None] | None = None


class Reply(Struct):
    status: int
    headers: list[tuple[str, str]] = []
    body: bytes = b""
    status_text: str = ""
    url: str = ""


class Requests:
    """Serves one call's requests from Node. Who is asking comes from the call, never from Node."""

    __slots__ = ("_invocation", "unconnected")

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self.unconnected: NotConnected | None = None

    async def serve(self, message: bytes) -> bytes:
        number, request = msgspec.json.decode(message, type=tuple[int, msgspec.Raw])
        reply: Any
        try:
            reply = await self._reply(msgspec.json.decode(request, type=Request))
        except (Refused, ToolError, msgspec.DecodeError) as error:
            reply = str(error)
            if isinstance(error, NotConnected):
                self.unconnected = error
        except Exception:
            log.exception("A request of the app `%s` failed", self._invocation.app.name)
            reply = "A request of the app failed. The server's log has the cause."
        return b"a%b\n" % jsontext.encode((number, reply))

    async def _reply(self, request: Request) -> Reply:
        if request.progress:
            self._invocation.context.progress(*request.progress)
            return Reply(204)
        if request.target.type == "kvs":
            status, value = await serve_kvs(self._invocation, request.path, request.body or b"")
            return Reply(status, [("content-type", "application/json")], jsontext.encode(value))
        request.headers = {name: value for name, value in request.headers.items() if name not in _TRANSFER_HEADERS}
        response = await self._send(request)
        headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in response.headers.raw]
        return Reply(response.status_code, headers, response.content, response.reason_phrase, str(response.url))

    async def _send(self, request: Request) -> httpx2.Response:
        invocation, target, path = self._invocation, request.target, request.path
        options: dict[str, Any] = {"method": request.method, "headers": request.headers, "content": request.body}
        if target.type == "fetch":
            return await self._fetch(request)
        if target.type == "frc":
            return await request_remote(invocation, target.remote or "", path, **options)
        if target.type != "fpp" or target.remote in (None, "stargate"):
            raise ToolError(f"Toolpane does not serve {_name_of(target, path)}.")
        if target.account_id not in (None, invocation.user.id):
            raise ToolError("`asUser` acts only as the person who made the call.")
        return await invocation.request(target.remote, target.provider, path, **options)

    async def _fetch(self, request: Request) -> httpx2.Response:
        from toolpane.automations.host import Request as Outgoing

        egress, check = self._invocation.services.egress, partial(_check_listed, self._invocation)
        if request.redirect == "follow":
            outgoing = Outgoing(request.method, request.path, request.headers, request.body, None, FETCH_SECONDS)
            return await send(egress, outgoing, check)
        check(request.path)
        options: dict[str, Any] = {"headers": request.headers, "content": request.body, "seconds": FETCH_SECONDS}
        response = await egress.fetch(request.method, request.path, **options)
        if request.redirect == "error" and response.has_redirect_location:
            raise ToolError(f"{response.url.host} answered with a redirect.")
        return response


def _check_listed(invocation: Invocation, url: str) -> None:
    if egress := invocation.app.egress:
        egress.check(url)


def _name_of(target: Target, path: str) -> str:
    if target.context_ari:
        return "`withContext`"
    named = (name for start, name in _NOT_SERVED.items() if target.type == start or path.startswith(start))
    return next(named, f"the Forge service `{target.remote or target.type}` (`{path.partition('?')[0][:100]}`)")
