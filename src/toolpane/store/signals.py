"""Wake-ups across workers. A signal says only that something changed; listeners read what."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from sqlalchemy import Connection, bindparam, delete, func, insert, select

from toolpane.store.tables import signals

POLL_SECONDS = 0.1
KEEP_SECONDS = 60

# Heard by every listener, when this worker may have missed a signal.
EVERYTHING = "*"
# Starts a topic that tells its listener to act, not to look. `EVERYTHING` leaves such topics out.
ORDER = "!"

_SINCE = select(signals.c.id, signals.c.topic, signals.c.sender).where(signals.c.id > bindparam("seen"))
_INSERT = insert(signals)


def announce(connection: Connection, *topics: str) -> None:
    """Signal the topics on every worker, if and when this transaction commits."""
    sender = connection.get_execution_options()["sender"]
    now = time.time()
    connection.execute(_INSERT, [{"topic": topic, "sender": sender, "at": now} for topic in topics])
    connection.info.setdefault("announced", []).extend(topics)


def take_announced(connection: Connection) -> list[str]:
    topics: list[str] = connection.info.pop("announced", [])
    return topics


def forget_old(connection: Connection) -> None:
    connection.execute(delete(signals).where(signals.c.at < time.time() - KEEP_SECONDS))


class Signals:
    def __init__(self, connection: Connection) -> None:
        self._sender = connection.get_execution_options()["sender"]
        self._seen: int = connection.scalar(select(func.max(signals.c.id))) or 0
        self._polled = time.time()
        self._listeners: defaultdict[str, list[Callable[[], object]]] = defaultdict(list)
        self._loop = asyncio.get_running_loop()

    def listen(self, topic: str, listener: Callable[[], object]) -> None:
        self._listeners[topic].append(listener)

    def ignore(self, topic: str, listener: Callable[[], object]) -> None:
        self._listeners[topic].remove(listener)
        if not self._listeners[topic]:
            del self._listeners[topic]

    @contextlib.contextmanager
    def watch(self, *topics: str) -> Iterator[asyncio.Event]:
        """An event that is set by each of the topics. Enter this before reading what it guards."""
        event = asyncio.Event()
        for topic in topics:
            self.listen(topic, event.set)
        try:
            yield event
        finally:
            for topic in topics:
                self.ignore(topic, event.set)

    def deliver(self, topics: Iterable[str]) -> None:
        if EVERYTHING in topics:
            topics = [topic for topic in self._listeners if not topic.startswith(ORDER)]
        for topic in topics:
            for listener in list(self._listeners.get(topic, ())):
                listener()

    def deliver_soon(self, topics: list[str]) -> None:
        self._loop.call_soon_threadsafe(self.deliver, topics)

    def poll(self, connection: Connection) -> None:
        """Deliver what other workers have announced."""
        rows = connection.execute(_SINCE, {"seen": self._seen}).all()
        slept, self._polled = time.time() - self._polled > KEEP_SECONDS / 2, time.time()
        self._seen = max((row.id for row in rows), default=self._seen)
        self.deliver({EVERYTHING} if slept else {row.topic for row in rows if row.sender != self._sender})


async def until(event: asyncio.Event, seconds: float) -> bool:
    """Wait for the event, and clear it. Returns false if the time ran out first."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    was_set = event.is_set()
    event.clear()
    return was_set
