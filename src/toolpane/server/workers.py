"""Keeps several worker processes running."""

import logging
import multiprocessing
import signal
import time
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from socket import socket

from toolpane.server.metrics import forget_worker
from toolpane.settings import Settings

RESTART_SECONDS = 0.5

log = logging.getLogger("toolpane")


def supervise(count: int, work: Callable[[Settings, socket], None], settings: Settings, listener: socket) -> None:
    """Returns after Ctrl-C or SIGTERM, once every worker has finished its calls."""

    def start() -> BaseProcess:
        worker = multiprocessing.get_context("spawn").Process(target=work, args=(settings, listener))
        worker.start()
        return worker

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    workers: list[BaseProcess] = []
    try:
        while True:
            while len(workers) < count:
                workers.append(start())
            ended = wait([worker.sentinel for worker in workers])
            for worker in [each for each in workers if each.sentinel in ended]:
                worker.join()
                log.error("Worker %s ended with code %s; starting another", worker.pid, worker.exitcode)
                workers.remove(worker)
                forget_worker(worker.pid)
            time.sleep(RESTART_SECONDS)
    except KeyboardInterrupt:
        listener.close()  # or new requests would queue here, where a proxy could take them to another node
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.join()
