"""Signals between nodes, as PostgreSQL's LISTEN and NOTIFY."""

import selectors
import socket
import threading
import time
from collections.abc import Callable, Collection
from typing import Any

import psycopg
from sqlalchemy import Connection

from toolpane.store.database.outages import Unreachable
from toolpane.store.database.signals import EVERYTHING, Signals

BEAT_SECONDS = 0.25
# With the time between two checks added, no cache outlives a second.
TRUST_SECONDS = 0.75

_NOTIFY = "SELECT pg_notify('toolpane', payload) FROM unnest(%s::text[]) AS payload"


def notify(connection: Connection, sender: str, topics: Collection[str]) -> None:
    connection.exec_driver_sql(_NOTIFY, ([f"{sender} {topic}" for topic in topics],)).close()


class Listener:
    """Keeps a connection of its own on a thread, and says `EVERYTHING` whenever it may have missed something."""

    def __init__(self, connect: Callable[[], psycopg.Connection[Any]], signals: Signals) -> None:
        self._connect = connect
        self._signals = signals
        # What a cache holds is no older than this.
        self._fresh_at = time.monotonic()
        self._closed = threading.Event()
        first = self._subscribe()
        # Closing one end wakes the thread that waits on the other.
        self._alarm, self._bell = socket.socketpair()
        self._thread = threading.Thread(target=self._listen, args=(first,), name="toolpane-listener", daemon=True)
        self._thread.start()

    def check(self) -> None:
        """A connection can go silent without closing, so the event loop keeps the clock."""
        if time.monotonic() - self._fresh_at > TRUST_SECONDS:
            self._fresh_at = time.monotonic()
            self._signals.deliver([EVERYTHING])

    def close(self) -> None:
        self._closed.set()
        self._alarm.close()
        self._thread.join(1)

    def _subscribe(self) -> psycopg.Connection[Any] | None:
        connection = None
        try:
            connection = self._connect()
            connection.execute("LISTEN toolpane")
            return connection
        except psycopg.Error as error:
            Unreachable(error).report()
            if connection:
                connection.close()
            return None

    def _listen(self, connection: psycopg.Connection[Any] | None) -> None:
        with self._bell:
            while True:
                if connection:
                    self._follow(connection)
                if self._closed.wait(BEAT_SECONDS):
                    return
                if connection := self._subscribe():
                    self._signals.deliver_soon([EVERYTHING])

    def _follow(self, connection: psycopg.Connection[Any]) -> None:
        """Returns once the connection is lost, or the listener closed."""
        try:
            with connection, selectors.DefaultSelector() as sockets:
                sockets.register(connection.fileno(), selectors.EVENT_READ)
                sockets.register(self._bell, selectors.EVENT_READ)
                beat_at = 0.0
                while not self._closed.is_set():
                    if (now := time.monotonic()) - beat_at >= BEAT_SECONDS:
                        connection.execute("")
                        self._fresh_at = beat_at = now
                    self._pass_on(connection)
                    sockets.select(beat_at + BEAT_SECONDS - time.monotonic())
        except psycopg.Error as error:
            Unreachable(error).report()

    def _pass_on(self, connection: psycopg.Connection[Any]) -> None:
        while heard := [each.payload.partition(" ") for each in connection.notifies(timeout=0)]:
            if topics := {topic for sender, _, topic in heard if sender != self._signals.sender}:
                self._signals.deliver_soon(topics)
