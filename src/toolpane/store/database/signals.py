"""Wake-ups across workers. A signal says only that something changed; listeners read what."""

import asyncio
import contextlib
import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from sqlalchemy import Connection

# Heard by every listener, when this worker may have missed a signal.
EVERYTHING = "*"
# Starts a topic that tells its listener to act, not to look. `EVERYTHING` leaves such topics out.
ORDER = "!"


def announce(connection: Connection, *topics: str) -> None:
    """Signal the topics on every worker, if and when this transaction commits."""
    connection.get_execution_options()["announced"].update(topics)


class Signals:
    def __init__(self) -> None:
        self._listeners: defaultdict[str, list[Callable[[], object]]] = defaultdict(list)
        self._loop = asyncio.get_running_loop()
        self.change_sender()

    def change_sender(self) -> None:
        """Take a new sender id, by which this worker knows its own signals when they come back."""
        self.sender = secrets.token_hex(8)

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

    def deliver(self, topics: Collection[str]) -> None:
        if EVERYTHING in topics:
            topics = {*topics, *(topic for topic in self._listeners if not topic.startswith(ORDER))}
        for topic in topics:
            for listener in list(self._listeners.get(topic, ())):
                listener()

    def deliver_soon(self, topics: Collection[str]) -> None:
        """Deliver the topics on the event loop, from any thread."""
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self.deliver, topics)


async def until(event: asyncio.Event, seconds: float) -> bool:
    """Wait for the event, and clear it. Returns false if the time ran out first."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    was_set = event.is_set()
    event.clear()
    return was_set
