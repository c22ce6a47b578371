"""What running JavaScript may ask of the server. Who is asking comes from the call, never from Node."""

from __future__ import annotations

import logging
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from toolpane import jsontext
from toolpane.apps.context import Context
from toolpane.apps.forge.remotes import request_remote
from toolpane.errors import NotConnected, Refused, ToolError
from toolpane.runners.fetch import send
from toolpane.runners.node.kvs import serve_kvs

if TYPE_CHECKING:
    import httpx2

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
    __slots__ = ("_context", "unconnected")

    def __init__(self, context: Context) -> None:
        self._context = context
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
            log.exception("A request of the app `%s` failed", self._context.app)
            reply = "A request of the app failed. The server's log has the cause."
        return b"a%b\n" % jsontext.encode((number, reply))

    async def _reply(self, request: Request) -> Reply:
        if request.progress:
            self._context.progress(*request.progress)
            return Reply(204)
        if request.target.type == "kvs":
            status, value = await serve_kvs(self._context, request.path, request.body or b"")
            return Reply(status, [("content-type", "application/json")], jsontext.encode(value))
        request.headers = {name: value for name, value in request.headers.items() if name not in _TRANSFER_HEADERS}
        response = await self._send(request)
        headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in response.headers.raw]
        return Reply(response.status_code, headers, response.content, response.reason_phrase, str(response.url))

    async def _send(self, request: Request) -> httpx2.Response:
        context, target, path = self._context, request.target, request.path
        options: dict[str, Any] = {"method": request.method, "headers": request.headers, "content": request.body}
        if target.type == "fetch":
            return await self._fetch(request)
        if target.type == "frc":
            return await request_remote(context, target.remote or "", path, **options)
        if target.type != "fpp" or target.remote in (None, "stargate"):
            raise ToolError(f"Toolpane does not serve {_name_of(target, path)}.")
        if target.account_id not in (None, context.user.id):
            raise ToolError("`asUser` acts only as the person who made the call.")
        return await context._services.request_product(context, target.remote, target.provider, path, **options)

    async def _fetch(self, request: Request) -> httpx2.Response:
        from toolpane.automations.host import Request as Outgoing

        egress, check = self._context._services.egress, partial(_check_listed, self._context)
        if request.redirect == "follow":
            outgoing = Outgoing(request.method, request.path, request.headers, request.body, None, FETCH_SECONDS)
            return await send(egress, outgoing, check)
        check(request.path)
        options: dict[str, Any] = {"headers": request.headers, "content": request.body, "seconds": FETCH_SECONDS}
        response = await egress.fetch(request.method, request.path, **options)
        if request.redirect == "error" and response.has_redirect_location:
            raise ToolError(f"{response.url.host} answered with a redirect.")
        return response


def _check_listed(context: Context, url: str) -> None:
    if egress := context._model.egress:
        egress.check(url)


def _name_of(target: Target, path: str) -> str:
    if target.context_ari:
        return "`withContext`"
    named = (name for start, name in _NOT_SERVED.items() if target.type == start or path.startswith(start))
    return next(named, f"the Forge service `{target.remote or target.type}` (`{path.partition('?')[0][:100]}`)")
