"""An MCP server as a child process, with one JSON-RPC message a line."""

import asyncio
import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from toolpane import jsontext
from toolpane.apps.upstream import Server
from toolpane.upstream.connection import BUSY_LINES, REST_SECONDS, Connection, Exchange, Json, Lines

MAX_ERROR_BYTES, MAX_ERROR_LINES = 8000, 20
MAX_UNREAD_BYTES = 50_000_000
EXIT_SECONDS = 1

# What a program needs to start, and a launcher such as `npx` or `uvx` to trust the network.
_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "LANG", "LC_ALL", "TZ", "TMPDIR", "SSL_CERT_FILE")
# Reads a process group's id, and ends that group when its input closes. That happens however this process dies.
_WATCHDOG = 'read group; read _; kill -TERM "-$group" && sleep 1 && kill -KILL "-$group"'


def basic_environment() -> dict[str, str]:
    return {name: os.environ[name] for name in _INHERITED if name in os.environ}


class ProcessConnection(Connection, asyncio.SubprocessProtocol):
    def __init__(self, server: Server, environment: Mapping[str, str]) -> None:
        super().__init__(server)
        self._environment = {**environment, **dict(server.env)}
        self._loop = asyncio.get_running_loop()
        self._lines, self._errors = Lines(), b""
        self._exited: asyncio.Future[None] = self._loop.create_future()
        self._process: asyncio.SubprocessTransport | None = None
        self._watchdog: asyncio.subprocess.Process | None = None

    @property
    def error_lines(self) -> list[str]:
        lines = self.server.masked(self._errors.decode(errors="replace")).splitlines()
        # A line that was cut may start with the end of a secret.
        whole = lines[1:] if len(self._errors) == MAX_ERROR_BYTES else lines
        return [line[:500] for line in whole if line.strip()][-MAX_ERROR_LINES:]

    async def open(self) -> None:
        server, quiet = self.server, subprocess.DEVNULL
        command = str(Path(server.cwd, server.command)) if os.sep in server.command else server.command
        if (program := shutil.which(command, path=self._environment.get("PATH"))) is None:
            advice = " Put its arguments in `args`." if " " in server.command else ""
            raise self.failure(f"could not be started: there is no program `{server.command}` to run.{advice}")
        try:
            self._watchdog = await asyncio.create_subprocess_exec(
                "/bin/sh", "-c", _WATCHDOG, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
            )
            await self._loop.subprocess_exec(
                lambda: self, program, *server.args, env=self._environment, cwd=server.cwd, start_new_session=True
            )
        except (OSError, ValueError) as error:
            raise self.failure(f"could not be started: {error}.") from None
        # Most servers that run as a command predate `server/discover`, and some exit when they are sent it.
        await self.shake_hands(modern_first=False)

    async def close(self) -> None:
        self.end("was stopped.")
        if self._process:
            self._pipe(0).close()
            await asyncio.wait([self._exited], timeout=EXIT_SECONDS)
        if self._watchdog and self._watchdog.stdin:
            self._watchdog.stdin.close()
            await self._watchdog.wait()
        if self._process:
            await asyncio.wait([self._exited], timeout=EXIT_SECONDS)
            self._process.close()

    def send(self, message: Json, exchange: Exchange | None, tool: Json | None = None) -> None:
        if self._input.get_write_buffer_size() > MAX_UNREAD_BYTES:
            self.end("no longer reads its input.")
        elif not self._input.is_closing():
            self._input.write(jsontext.encode(message) + b"\n")

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self._input: asyncio.WriteTransport = self._pipe(0)
        assert self._watchdog and self._watchdog.stdin
        self._watchdog.stdin.write(b"%d\n" % self._process.get_pid())

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd == 2:
            self._errors = (self._errors + data[-MAX_ERROR_BYTES:])[-MAX_ERROR_BYTES:]
            return self._rest(fd) if len(data) > MAX_ERROR_BYTES else None
        if self.ended.done():
            return self._rest(fd)
        lines = self._lines.feed(data)
        if max(map(len, (self._lines.rest, *lines))) > self.server.max_bytes:
            return self.end(f"sent over the limit of {self.server.max_bytes:,} bytes.")
        for line in lines:
            # A banner without a line ending runs into the first message.
            if (start := line.find(b"{")) >= 0:
                self.receive(line if line[:1] == b"[" and start == 1 else line[start:])
        return self._rest(fd) if len(lines) > BUSY_LINES else None

    def process_exited(self) -> None:
        assert self._process
        self._exited.set_result(None)
        # Its last words may still be in the pipes, which a child of its own may keep open.
        self._loop.call_later(0.05, self.end, f"exited with status {self._process.get_returncode()}.")

    def _pipe(self, fd: int) -> Any:
        assert self._process
        return self._process.get_pipe_transport(fd)

    def _rest(self, fd: int) -> None:
        (pipe := self._pipe(fd)).pause_reading()
        self._loop.call_later(REST_SECONDS, lambda: pipe.is_closing() or pipe.resume_reading())
