"""Runs an ASGI app on uvicorn."""

import contextlib
import socket
from collections.abc import Iterator
from typing import cast

import uvicorn
from starlette.types import ASGIApp

from toolpane.core import Core
from toolpane.server.protocol import Http

# Longer than common proxies keep a connection idle, so that it is they who close it.
IDLE_SECONDS = 75


class Server(uvicorn.Server):
    """Stops when its core does. Signals are the process's business, since stdio has a server too."""

    def __init__(self, core: Core, app: ASGIApp) -> None:
        config = uvicorn.Config(
            app,
            interface="asgi3",
            http=Http,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=IDLE_SECONDS,
            timeout_graceful_shutdown=int(core.settings.call_seconds) + 5,
        )
        super().__init__(config)
        self._core = core

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def on_tick(self, counter: int) -> bool:
        if counter % 10 == 0:  # once a second
            for connection in list(self.server_state.connections):
                cast(Http, connection).close_if_idle()
        return await super().on_tick(counter) or self._core.jobs.stopping


async def serve_http(core: Core, app: ASGIApp, listener: socket.socket) -> None:
    """Returns once the core is stopping and the requests under way have ended."""
    await Server(core, app).serve([listener])
