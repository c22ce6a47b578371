"""What is done to the servers while the traffic flows. Each returns its own figures."""

import contextlib
import random
import statistics
import time

from tests.servers import eventually

KILLS_PER_RESTART = 10
DISK_ROUNDS = 3
MAX_GROWTH_MB = 5


def kill(stage, traffic, options):
    restarts = 0
    for number in range(options.kills):
        time.sleep(random.uniform(0, 1))
        is_big = number % KILLS_PER_RESTART == 1
        if stage.cluster or is_big:
            (node := random.choice(stage.nodes)).kill()
            node.start()
        else:
            _kill_worker(stage)
        if stage.cluster and is_big:
            stage.cluster.stop("fast" if restarts % 2 else "immediate")
            time.sleep(random.uniform(0, 2))
            stage.cluster.start()
            restarts += 1
    return {"kills": options.kills} | ({"restarts of PostgreSQL": restarts} if stage.cluster else {})


def fill_disk(stage, traffic, options):
    ballast = stage.disk / "ballast"
    for _ in range(DISK_ROUNDS):
        errors = len(traffic.errors)
        with contextlib.suppress(OSError), ballast.open("wb", buffering=0) as file:
            for _ in range(100):  # more than the disk holds
                file.write(bytes(2**20))
        eventually(lambda errors=errors: sum("full" in each for each in traffic.errors[errors:]) >= 100, 120)
        ballast.unlink()
        await_progress(traffic)
    return {"times full": DISK_ROUNDS}


def watch_memory(stage, traffic, options):
    """Compares the second fifth of the time, when caches are warm, with the last."""
    workers, samples = stage.workers(), []
    for _ in range(50):
        time.sleep(options.minutes * 60 / 50)
        samples.append([worker.memory_info().rss / 1e6 for worker in workers])
    figures = {}
    for number, sizes in enumerate(zip(*samples, strict=True), 1):
        fifths = [statistics.median(sizes[start : start + 10]) for start in range(0, 50, 10)]
        figures[f"MB of worker {number}, by fifths"] = " ".join(f"{each:.1f}" for each in fifths)
        if fifths[-1] - fifths[1] > MAX_GROWTH_MB:
            traffic.violations.append(f"worker {number} grew by over {MAX_GROWTH_MB} MB")
    return figures


def await_progress(traffic):
    """Every kind of work must succeed, with no help."""
    before = traffic.counts
    eventually(lambda: len(traffic.counts - before) == len(before), 90)


def _kill_worker(stage):
    eventually(lambda: len(stage.workers()) == 2, 60)
    (victim := random.choice(stage.workers())).kill()
    eventually(lambda: len(set(stage.workers()) - {victim}) == 2, 60)
