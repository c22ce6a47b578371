"""`/metrics`, for Prometheus. Workers count into shared files, so whichever one is asked answers for all."""

import hmac
import os
import tempfile
from bisect import bisect_right
from collections import Counter as Tally
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, groupby, starmap
from math import inf
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, func, select
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane.core import Core
from toolpane.errors import Forbidden
from toolpane.store.audit import Record
from toolpane.store.tables import asks
from toolpane.web.pages import HEADERS, core_of
from toolpane.web.sessions import signed_in

# The upper bounds of the histogram's buckets, by their `le` label.
_BUCKETS = {str(bound): bound for bound in (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 30.0)} | {"+Inf": inf}


@contextmanager
def shared_counts() -> Iterator[None]:
    """Make the folder that workers count into. Enter this first: the library reads the variable as it is imported."""
    with tempfile.TemporaryDirectory(prefix="toolpane-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        yield


class Metrics:
    """One worker's counters."""

    def __init__(self, core: Core) -> None:
        from prometheus_client import Counter, Gauge

        self._core = core
        labels = ["app", "tool", "outcome"]
        self._calls = Counter("toolpane_calls", "Calls, by how they ended.", labels, registry=None)
        # A `Histogram` takes one value at a time, which costs a thirtieth of a call. `_Totals` makes one of these two.
        self._in_bucket = Counter("in_bucket", "", ["app", "le"], registry=None)
        self._seconds = Counter("seconds", "", ["app"], registry=None)
        self._streams = Gauge(
            "toolpane_open_streams", "Open waits and streams.", registry=None, multiprocess_mode="livesum"
        )

    async def count(self) -> None:
        """Count the calls that have finished since the last time, in one batch, off their own path."""
        records = [self._core.calls.finished.popleft() for _ in range(len(self._core.calls.finished))]
        # A caller chooses the names in a call that was refused, so they cannot be labels.
        named = [(app, each) for app, each in records if each.outcome != "refused"]
        for labels, count in Tally(starmap(_labels_of, named)).items():
            self._calls.labels(*labels).inc(count)
        self._calls.labels("", "", "refused").inc(len(records) - len(named))
        for app, calls in groupby(sorted(named, key=itemgetter(0)), itemgetter(0)):
            self._observe(app, sorted([(each.milliseconds or 0) / 1000 for _, each in calls]))
        self._streams.set(self._core.watches.by_user.total())

    def _observe(self, app: str, seconds: list[float]) -> None:
        self._seconds.labels(app).inc(sum(seconds))
        below = 0
        for le, bound in _BUCKETS.items():
            self._in_bucket.labels(app, le).inc((within := bisect_right(seconds, bound)) - below)
            below = within


class _Totals:
    """A Prometheus collector that adds up the counters of all workers."""

    def __init__(self, pending_asks: int) -> None:
        self._pending_asks = pending_asks

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily
        from prometheus_client.multiprocess import MultiProcessCollector

        families = {each.name: each for each in MultiProcessCollector(None).collect()}  # type: ignore[no-untyped-call]
        samples = {name: families.pop(name).samples for name in families.keys() & {"in_bucket", "seconds"}}
        counts = {(each.labels["app"], each.labels["le"]): each.value for each in samples.get("in_bucket", ())}
        histogram = HistogramMetricFamily("toolpane_call_seconds", "How long calls took.", labels=["app"])
        for total in samples.get("seconds", ()):
            app = total.labels["app"]
            cumulative = accumulate(counts.get((app, le), 0) for le in _BUCKETS)
            histogram.add_metric([app], list(zip(_BUCKETS, cumulative, strict=True)), total.value)
        yield from families.values()
        yield histogram
        yield GaugeMetricFamily("toolpane_pending_asks", "Asks that wait for a person.", self._pending_asks)


def _labels_of(app: str, record: Record) -> tuple[str, str, str]:
    """Give a call's app, tool and outcome. A caller chooses the URI that is read, so all reads share one label."""
    return app, "mcp/read" if record.event == "read" else record.target or "", record.outcome or ""


def forget_worker(pid: int | None) -> None:
    from prometheus_client.multiprocess import mark_process_dead

    mark_process_dead(pid)  # type: ignore[no-untyped-call]


async def scrape(request: Request) -> Response:
    from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

    core = core_of(request)
    token, given = core.settings.metrics_token, request.headers.get("authorization", "")
    has_token = token and hmac.compare_digest(given.encode(), f"Bearer {token}".encode())
    if not has_token and not (await signed_in(request)).is_org_admin:
        raise Forbidden("Metrics are for org admins, and for a scraper that sends TOOLPANE_METRICS_TOKEN.")
    await request.app.state.metrics.count()
    totals = _Totals(await core.database.scan(_pending))
    return Response(generate_latest(totals), headers=HEADERS, media_type=CONTENT_TYPE_LATEST)


def _pending(connection: Connection) -> int:
    return connection.execute(select(func.count()).where(asks.c.status == "pending")).scalar_one()


routes = [Route("/metrics", scrape)]
