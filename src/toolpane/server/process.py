"""What a server's process sets up: its socket, its event loop, its log and its signals."""

import asyncio
import contextlib
import logging
import multiprocessing
import os
import signal
import socket
import sys
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from toolpane.errors import Refused

T = TypeVar("T")


def listen(host: str, port: int) -> socket.socket:
    if sys.platform == "linux":
        import resource

        # Each waiting client holds a connection, and the usual soft limit is 1,024 files.
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        cause = os.strerror(error.errno or 0) if isinstance(error, OSError) and (error.errno or 0) > 0 else error
        raise Refused(f"Cannot listen on {host}:{port}: {cause}. Choose another --port.") from None


def run(main: Coroutine[Any, Any, T]) -> T:
    """Run `main` on an event loop that outlives a `sys.exit()` in any other task.

    asyncio gives the `SystemExit` to whoever awaits that task, such as a handler's `gather`, but also stops the loop.
    """
    logging.basicConfig(format="%(levelname)s %(message)s")
    with asyncio.Runner(loop_factory=_new_loop) as runner:
        task = runner.get_loop().create_task(main)
        while not task.done():
            with contextlib.suppress(SystemExit):
                runner.run(asyncio.wait_for(task, None))
        return task.result()


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


def on_stop_signal(stop: Callable[[], object]) -> None:
    """SIGTERM and the first Ctrl-C stop gently. A second Ctrl-C stops at once."""
    loop = asyncio.get_running_loop()

    def handle(number: int, frame: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        loop.call_soon_threadsafe(stop)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)


def on_parent_exit(stop: Callable[[], object]) -> None:
    """A worker whose supervisor was killed must not keep the port."""
    loop = asyncio.get_running_loop()

    def handle(sentinel: int) -> None:
        loop.remove_reader(sentinel)
        stop()

    if parent := multiprocessing.parent_process():
        loop.add_reader(parent.sentinel, handle, parent.sentinel)
