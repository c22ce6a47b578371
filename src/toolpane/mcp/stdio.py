"""The stdio transport: one JSON-RPC message a line."""

import asyncio
import contextlib
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, BinaryIO

from msgspec import UNSET

from toolpane.access import Caller
from toolpane.bodies import MAX_BYTES, TooLarge
from toolpane.core import Core
from toolpane.mcp.elicitation import take_response
from toolpane.mcp.messages import INVALID_REQUEST, LEGACY, Message, RpcError, parse
from toolpane.mcp.methods import respond, tell_of_changes
from toolpane.mcp.peers import Client, Peer, stated_client

DRAIN_SECONDS = 5


def take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Keep standard input and output for the protocol. What an app prints goes to standard error."""
    streams = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return streams


class Connection:
    def __init__(self, core: Core, caller: Caller, app: str, output: BinaryIO) -> None:
        self._core = core
        self._caller = caller
        self._app = app
        self._output = output
        self._client = Client(LEGACY[0])
        self._initialized = False
        self._requests: dict[Any, asyncio.Task[Any]] = {}
        self._lines: set[asyncio.Task[None]] = set()
        self._closed = asyncio.Event()

    async def serve(self, source: BinaryIO) -> None:
        """Returns when the client closes its end."""
        loop = asyncio.get_running_loop()
        # A thread reads a pipe, a file or a terminal alike, on every system.
        threading.Thread(target=self._read, args=(source, loop.call_soon_threadsafe), daemon=True).start()
        await self._closed.wait()
        self._core.begin_stop()
        if self._lines:
            await asyncio.wait(self._lines, timeout=DRAIN_SECONDS)
        for task in self._lines:
            task.cancel()
        await asyncio.gather(*self._lines, return_exceptions=True)

    def close(self) -> None:
        self._closed.set()

    def _read(self, source: BinaryIO, soon: Callable[..., object]) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            while line := source.readline(MAX_BYTES + 1):
                if len(line) > MAX_BYTES:
                    while line and not line.endswith(b"\n"):
                        line = source.readline(MAX_BYTES)
                    soon(self._write, RpcError(INVALID_REQUEST, str(TooLarge())).reply())
                elif line.strip():
                    soon(self._start, line)
            soon(self.close)

    def _start(self, line: bytes) -> None:
        task = asyncio.create_task(self._answer_line(line))
        self._lines.add(task)
        task.add_done_callback(self._lines.discard)

    def _write(self, message: bytes) -> None:
        if not message:
            return
        try:
            self._output.write(message + b"\n")
            self._output.flush()
        except OSError:
            self.close()

    async def _answer_line(self, line: bytes) -> None:
        try:
            parsed = parse(line)
        except RpcError as error:
            return self._write(error.owed())
        replies = [await self._answer(each) for each in (parsed if isinstance(parsed, list) else [parsed])]
        joined = b",".join(filter(None, replies))
        return self._write(b"[%b]" % joined if joined and isinstance(parsed, list) else joined)

    async def _answer(self, message: Message | RpcError) -> bytes | None:
        if isinstance(message, RpcError):
            return message.owed()
        if message.method is None or message.id is UNSET:
            await self._take(message)
            return None
        try:
            client = stated_client(message) or self._client
        except RpcError as error:
            return error.reply(message.id)
        if message.method == "initialize" and client.version in LEGACY:
            self._client = client
        if task := asyncio.current_task():
            self._requests[message.id] = task
        try:
            return (await respond(self._peer(client), message))[1]
        finally:
            self._requests.pop(message.id, None)

    async def _take(self, message: Message) -> None:
        if message.method is None:
            with contextlib.suppress(RpcError):  # a response never gets a reply
                await take_response(self._peer(self._client), message.id, message.result)
        elif message.method == "notifications/initialized" and not self._initialized:
            self._initialized = True
            self._core.jobs.spawn(tell_of_changes(self._peer(self._client), {}))
        elif message.method == "notifications/cancelled":
            task = self._requests.get(message.params and message.params.request_id)
            if task:
                task.cancel()

    def _peer(self, client: Client) -> Peer:
        return Peer(self._core, self._caller, self._app, client, self._write)
