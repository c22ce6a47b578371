"""Turns a call into a job for the pool, and its last message into a value or an error."""

from __future__ import annotations

import asyncio
import time
from typing import TYPE_CHECKING, Any

import msgspec

from toolpane import jsontext
from toolpane.apps.context import Context
from toolpane.apps.forge.remotes import installation_id
from toolpane.apps.model import NodeHandler
from toolpane.errors import ToolError
from toolpane.runners.node.pool import Pool
from toolpane.runners.node.process import Job
from toolpane.runners.node.requests import Requests

if TYPE_CHECKING:
    from toolpane.automations.host import Function

_VALUE = ord("v")


class JavaScriptError(Exception):
    """Its message is the stack trace."""


class Thrown(msgspec.Struct):
    name: str
    message: str
    stack: str


class CodeOutcome(msgspec.Struct):
    printed: str
    value: Any = None
    failure: str | None = None


class Node:
    def __init__(self, processes: int, call_seconds: float) -> None:
        self._pool = Pool(processes)
        self._call_seconds = call_seconds
        self._setups: dict[tuple[str, str], bytes] = {}

    async def run(self, handler: NodeHandler, payload: dict[str, Any], context: Context) -> msgspec.Raw:
        """What the handler returned, still as JSON."""
        if handler.prepare:
            payload = handler.prepare(payload, context)
        setup = self._setups.get((context.site.id, context._version)) or await self._set_up(context)
        call = (handler.key, payload, context.user.as_json(), time.time() + self._call_seconds)
        return await self._ask(setup, handler.bundle.line, b"h%b\n" % jsontext.encode(call), context)

    async def run_code(self, function: Function, parameters: dict[str, Any], context: Context) -> CodeOutcome:
        line = b"c%b\n" % jsontext.encode((function.source, parameters))
        return msgspec.json.decode(await self._ask(_setup(context, {}), b"", line, context), type=CodeOutcome)

    def forget_secrets(self) -> None:
        """A process whose secrets have changed gets no more calls, and ends once it has been idle."""
        self._setups = {}

    async def close(self) -> None:
        await self._pool.close()

    async def _set_up(self, context: Context) -> bytes:
        setups = self._setups  # so a read that a change overtakes fills a discarded cache
        secrets = await context._services.database.read(context.secrets.read_all)
        setup = setups[context.site.id, context._version] = _setup(context, secrets)
        return setup

    async def _ask(self, setup: bytes, code: bytes, line: bytes, context: Context) -> msgspec.Raw:
        requests = Requests(context)
        job = Job(line, requests.serve, asyncio.get_running_loop().create_future())
        last = await self._pool.run((setup, code), job)
        if last[0] == _VALUE:
            return msgspec.Raw(last[1:])
        thrown = msgspec.json.decode(last[1:], type=Thrown)
        if thrown.name == "ToolError":
            raise ToolError(thrown.message)
        # Handlers often wrap an error in one of their own, and the person must still hear where to connect.
        raise requests.unconnected or JavaScriptError(thrown.stack)


def _setup(context: Context, secrets: dict[str, str]) -> bytes:
    setup = {
        "site": context.site,
        "appId": context._model.id,
        "version": context._version,
        "installationId": installation_id(context),
        "scopes": context._model.scopes,
        "isLocal": context._services.vault.local,
        "variables": context._model.variables,
        "secrets": secrets,
    }
    return b"s%b\n" % jsontext.encode(setup)
