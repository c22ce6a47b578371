"""The supervisor of `toolpane serve`: it holds the port, and replaces each worker that ends or freezes."""

import contextlib
import faulthandler
import gc
import logging
import multiprocessing
import os
import signal
import sys
import time
from multiprocessing.connection import wait
from pathlib import Path
from socket import socket

from msgspec.structs import replace

from toolpane.accounts.links import setup
from toolpane.errors import Refused
from toolpane.server import metrics
from toolpane.server.data import open_server_core
from toolpane.server.logs import log_as_json
from toolpane.server.process import listen, run
from toolpane.server.watchdog import LEAST_STALL_SECONDS, REPORT_SECONDS, TICK_SECONDS, Pulse
from toolpane.settings import Settings
from toolpane.store import server_metadata

RESTART_SECONDS = 0.5

log = logging.getLogger("toolpane")


class Worker:
    def __init__(self, settings: Settings, listener: socket) -> None:
        context = multiprocessing.get_context("spawn")
        self._pulse = context.RawValue(Pulse)
        self._last_pulse, self._silent_for = 0, 0.0
        # A frozen worker renews no lease, and one can lapse after two thirds of its time. It must be dead by then.
        self._most_seconds = max(settings.lease_seconds / 2, LEAST_STALL_SECONDS)
        self.process = context.Process(target=_work, args=(settings, listener, self._pulse))
        self.process.start()

    def kill_if_frozen(self) -> None:
        """Look at the pulse, once a tick. It stops when some code keeps Python's lock, as a runaway regex does."""
        pulse, pid = self._pulse.value, self.process.pid
        self._silent_for = self._silent_for + TICK_SECONDS if pulse and pulse == self._last_pulse else 0
        self._last_pulse = pulse
        if self._silent_for == REPORT_SECONDS and pid and sys.platform != "win32":
            log.error("Worker %s has been frozen for %d s. The stacks of its threads follow.", pid, self._silent_for)
            os.kill(pid, signal.SIGUSR1)
        elif self._silent_for >= self._most_seconds:
            log.error("Worker %s has been frozen for %d s, so it is killed.", pid, self._silent_for)
            self.process.kill()


def supervise(settings: Settings, host: str, port: int, count: int) -> None:
    """Returns after Ctrl-C or SIGTERM, once every worker has finished its calls."""
    with listen(host, port) as listener, metrics.shared_counts():
        shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        settings = replace(settings, public_url=settings.public_url or f"http://{shown}:{listener.getsockname()[1]}")
        run(_prepare(settings))
        log_as_json(())
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        workers: list[Worker] = []
        try:
            while True:
                while len(workers) < count:
                    workers.append(Worker(settings, listener))
                ended = _wait_for_an_end(workers).process
                log.error("Worker %s ended with code %s; starting another", ended.pid, ended.exitcode)
                metrics.forget_worker(ended.pid)
                time.sleep(RESTART_SECONDS)
        except KeyboardInterrupt:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            listener.close()  # or new requests would queue here, where a proxy could take them to another node
            for worker in workers:
                worker.process.terminate()
            while workers:
                _wait_for_an_end(workers)


def _wait_for_an_end(workers: list[Worker]) -> Worker:
    """Take the next worker that ends out of the list, and return it."""
    while True:
        wait([worker.process.sentinel for worker in workers], TICK_SECONDS)
        for worker in workers:
            # A child of the worker may keep its sentinel open, and the sentinel closes just before the worker is gone.
            if not worker.process.is_alive() or wait([worker.process.sentinel], 0):
                worker.process.join()
                workers.remove(worker)
                return worker
            worker.kill_if_frozen()


async def _prepare(settings: Settings) -> None:
    """What is done once, however many workers follow."""
    async with open_server_core(settings) as core:
        await core.database.write(server_metadata.set_metadata, server_metadata.PUBLIC_URL, core.public_url)
        print(f"Toolpane is at {core.public_url}", flush=True)
        if path := await core.database.write(setup):
            print(f"Make the first admin with this one-time link: {core.public_url}{path}", flush=True)


def _work(settings: Settings, listener: socket, pulse: Pulse) -> None:
    # As in the command itself: imports make many objects and no garbage.
    gc.set_threshold(50_000)
    # The supervisor needs none of the doors, so only a worker imports them.
    from toolpane.server.serve import work

    if sys.platform != "win32":
        faulthandler.register(signal.SIGUSR1)
        _keep_descriptors_from_children()
    log_as_json(())
    try:
        run(work(settings, listener, pulse))
    except Refused as error:
        log.error("A worker cannot start: %s", error)
        sys.exit(1)


def _keep_descriptors_from_children() -> None:
    """Close at `exec` what the supervisor passed on. uvloop would hand the port to each program that is started."""
    for descriptor in (int(each.name) for each in Path("/dev/fd").iterdir()):
        if descriptor > 2:
            with contextlib.suppress(OSError):  # that of the listing itself
                os.set_inheritable(descriptor, False)
