"""`/metrics`, for Prometheus. Workers count into shared files, so whichever one is asked answers for all."""

import hmac
import os
import tempfile
from bisect import bisect_right
from collections import Counter as Tally
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import attrgetter

from sqlalchemy import Connection, func, select
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane.core import Core
from toolpane.errors import Forbidden
from toolpane.store.tables import asks
from toolpane.web.pages import HEADERS, core_of
from toolpane.web.sessions import signed_in

_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 30)


@contextmanager
def shared_counts() -> Iterator[None]:
    """Enter this before any worker starts. The library reads the variable when it is first imported."""
    with tempfile.TemporaryDirectory(prefix="toolpane-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        yield


class Metrics:
    def __init__(self, core: Core) -> None:
        from prometheus_client import Counter, Gauge, Histogram

        self._core = core
        labels = ["app", "tool", "outcome"]
        self._calls = Counter("toolpane_calls", "Calls, by how they ended.", labels, registry=None)
        self._seconds = Histogram(
            "toolpane_call_seconds", "How long calls took.", ["app"], buckets=_BUCKETS, registry=None
        )
        self._streams = Gauge(
            "toolpane_open_streams", "Open waits and streams.", registry=None, multiprocess_mode="livesum"
        )

    async def count(self) -> None:
        """Calls are counted in batches, off their own path."""
        records = [self._core.calls.finished.popleft() for _ in range(len(self._core.calls.finished))]
        # A caller chooses the names in a call that was refused, so they cannot be labels.
        named = [each for each in records if each.outcome != "refused"]
        for (app, tool, outcome), count in Tally(map(attrgetter("app", "target", "outcome"), named)).items():
            self._calls.labels(_label(app), tool, outcome).inc(count)
        self._calls.labels("", "", "refused").inc(len(records) - len(named))
        for app, calls in groupby(sorted(named, key=attrgetter("app")), attrgetter("app")):
            self._observe(_label(app), sorted([(each.milliseconds or 0) / 1000 for each in calls]))
        self._streams.set(self._core.watches.by_user.total())

    def _observe(self, app: str, seconds: list[float]) -> None:
        """The library has no way to observe many values at once, and one by one they cost a thirtieth of a call."""
        histogram, below = self._seconds.labels(app), 0
        histogram._sum.inc(sum(seconds))
        for bound, bucket in zip(histogram._upper_bounds, histogram._buckets, strict=True):
            bucket.inc((within := bisect_right(seconds, bound)) - below)
            below = within


def _label(app: str | None) -> str:
    """A remote server goes by its host. The rest of its name would make a series for each agent and URL."""
    return ":".join((app or "").split(":")[:2])


def forget_worker(pid: int | None) -> None:
    from prometheus_client.multiprocess import mark_process_dead

    mark_process_dead(pid)  # type: ignore[no-untyped-call]


async def scrape(request: Request) -> Response:
    from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest
    from prometheus_client.multiprocess import MultiProcessCollector

    core = core_of(request)
    token, given = core.settings.metrics_token, request.headers.get("authorization", "")
    has_token = token and hmac.compare_digest(given.encode(), f"Bearer {token}".encode())
    if not has_token and not (await signed_in(request)).is_org_admin:
        raise Forbidden("Metrics are for org admins, and for a scraper that sends TOOLPANE_METRICS_TOKEN.")
    await request.app.state.metrics.count()
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    pending = Gauge(
        "toolpane_pending_asks", "Asks that wait for a person.", registry=None, multiprocess_mode="mostrecent"
    )
    pending.set(await core.database.scan(_pending))
    return Response(generate_latest(registry), headers=HEADERS, media_type=CONTENT_TYPE_LATEST)


def _pending(connection: Connection) -> int:
    return connection.execute(select(func.count()).where(asks.c.status == "pending")).scalar_one()


routes = [Route("/metrics", scrape)]
