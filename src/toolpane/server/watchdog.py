"""Watches a worker's event loop from a thread: names the handler that blocks it, and ends a worker that stays stuck."""

import asyncio
import logging
import os
import sys
import threading
import time
import traceback
from ctypes import c_uint64
from pathlib import Path
from typing import TypeAlias

from toolpane.core import Core

TICK_SECONDS = 0.5
REPORT_SECONDS = 3
# However short a call's time or a lease is set, a worker is not ended for a shorter stall than this.
LEAST_STALL_SECONDS = 5
EXIT_BLOCKED = 70

# A count in memory that the supervisor shares. It rises for as long as the worker's threads get to run.
Pulse: TypeAlias = c_uint64

log = logging.getLogger("toolpane")


class Watchdog:
    """Without a pulse there is no supervisor to start another worker, so it only logs."""

    def __init__(self, core: Core, pulse: Pulse | None = None) -> None:
        self._versions, self._pulse = core.versions, pulse
        self._most_seconds = max(core.settings.call_seconds, LEAST_STALL_SECONDS)
        self._loop, self._loop_thread = asyncio.get_running_loop(), threading.get_ident()

    def start(self) -> None:
        threading.Thread(target=self._watch, name="toolpane-watchdog", daemon=True).start()

    def _watch(self) -> None:
        # Ticks are counted, and not the clock read, so that a machine which was suspended does not seem stuck.
        answered, blocked_for = threading.Event(), 0.0
        answered.set()
        while not self._loop.is_closed():
            if self._pulse is not None:
                self._pulse.value += 1
            if answered.is_set():
                answered.clear()
                blocked_for = 0
                try:
                    self._loop.call_soon_threadsafe(answered.set)
                except RuntimeError:  # it has just closed
                    return
            elif (blocked_for := blocked_for + TICK_SECONDS) == REPORT_SECONDS:
                self._report(blocked_for, "If it waits or computes for long, write it as a plain `def`.")
            elif blocked_for > self._most_seconds and self._pulse is not None:
                self._report(blocked_for, "That is more than a call may take, so this worker ends.")
                os._exit(EXIT_BLOCKED)
            time.sleep(TICK_SECONDS)

    def _report(self, seconds: float, consequence: str) -> None:
        frame = sys._current_frames()[self._loop_thread]
        apps = {app.modules.package: app.name for app in self._versions.loaded.copy().values() if app.modules}
        culprit = "Something"
        for each, line in traceback.walk_stack(frame):  # outwards, so the handler comes after what it has called
            if app := apps.get(str(each.f_globals.get("__name__")).partition(".")[0]):
                culprit = f"`{each.f_code.co_name}` of the app `{app}` ({Path(each.f_code.co_filename).name}:{line})"
        fields = {"traceback": "".join(traceback.format_stack(frame))}
        log.error("%s has blocked the event loop for %d s. %s", culprit, seconds, consequence, extra={"fields": fields})
