"""The PostgreSQL backend, shared by any number of nodes. Every query runs on a thread, never on the event loop."""

import asyncio
import contextlib
import secrets
import selectors
import socket
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection, create_engine, event
from sqlalchemy.engine import ExceptionContext

from toolpane.errors import Refused
from toolpane.store.database.outages import Busy, Deadlock, Outage, Unconfirmed, Unreachable, Unwritable
from toolpane.store.database.signals import EVERYTHING, Signals

T = TypeVar("T")

READERS, SCANNERS = 4, 3
READ_SECONDS = 10

# So that a server which has vanished is given up on in seconds, not hours. The URL may set any of them.
_DEFAULTS = {
    "application_name": "toolpane",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}
# A node that freezes in the middle of a change loses its locks before others tire of waiting for them.
_SESSION = (
    "SET idle_in_transaction_session_timeout = '10s'; SET lock_timeout = '15s'; "
    "SET default_transaction_isolation = 'read committed'"
)
_NO_TIMEOUTS = "SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL lock_timeout = 0"
_MIGRATION_LOCK, _RESTORE_LOCK = int.from_bytes(b"toolpane"), int.from_bytes(b"tprestor")

# By SQLSTATE.
_OUTAGES: dict[str, type[Outage]] = {
    "25006": Unreachable,  # read-only: a standby, after a failover
    "40P01": Deadlock,
    "53100": Unwritable,
    "53200": Busy,
    "55P03": Busy,
    "57014": Busy,
    "58030": Unwritable,
}

HEARTBEAT_SECONDS = 0.25
# With the time between two checks added, no cache outlives a second.
TRUST_SECONDS = 0.75
# A heartbeat that has not come by then never will.
DEAF_SECONDS = 5
_DEAF = (
    "a notification that was sent did not arrive, so this node would not hear of revoked tokens. "
    "If TOOLPANE_DATABASE_URL names a pooler such as PgBouncer, set its `pool_mode` to `session`, "
    "or name PostgreSQL itself."
)

_NOTIFY = "SELECT pg_notify('toolpane', payload) FROM unnest(%s::text[]) AS payload"


class Postgres:
    def __init__(self, url: str) -> None:
        try:
            self._options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url) | {"client_encoding": "UTF8"}
        except psycopg.Error:
            # libpq's message would quote the URL, password and all.
            raise Refused(
                "TOOLPANE_DATABASE_URL is not valid. Check the names of its options, and write a `%` as `%25`."
            ) from None
        self.engine = create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            use_native_hstore=False,
            pool_size=READERS + SCANNERS + 1,
            pool_use_lifo=True,
        )
        event.listen(self.engine, "handle_error", _explain)
        # Threads of their own, so that neither slow handlers nor slow scans can hold up a read.
        self._readers = ThreadPoolExecutor(READERS, "toolpane-reader")
        self._scanners = ThreadPoolExecutor(SCANNERS, "toolpane-scanner")
        self._listener: Listener | None = None

    def check(self) -> None:
        """Refuse a connection that loses notifications, as one through a pooler in transaction mode does."""
        try:
            with contextlib.closing(Subscription(self._connect)) as subscription:
                subscription.beat()
                with contextlib.closing(subscription.connection.notifies(timeout=DEAF_SECONDS)) as notices:
                    if not any(each.channel == subscription.heartbeats for each in notices):
                        raise Unreachable(_DEAF)
        except psycopg.Error as error:
            raise Unreachable(error) from None

    @contextlib.contextmanager
    def restore_lock(self) -> Iterator[None]:
        with self.engine.connect() as connection:
            connection.detach()  # so that it is closed, which frees the lock
            connection.exec_driver_sql(f"SELECT pg_advisory_lock({_RESTORE_LOCK})").close()
            yield

    def is_restoring(self, connection: Connection) -> bool:
        return not connection.exec_driver_sql(f"SELECT pg_try_advisory_xact_lock_shared({_RESTORE_LOCK})").scalar()

    def begin(self, connection: Connection, *, is_group: bool = False) -> None:
        # A group takes its locks in no order, and PostgreSQL looks for a deadlock only after a second.
        # So a group that has to wait gives way, and its changes go one by one.
        connection.exec_driver_sql("BEGIN; SET LOCAL lock_timeout = '50ms'" if is_group else "BEGIN")

    def begin_migration(self, connection: Connection) -> None:
        if connection.exec_driver_sql("SHOW server_encoding").scalar() != "UTF8":
            raise Refused("The database in TOOLPANE_DATABASE_URL must be made with `ENCODING 'UTF8'`.")
        connection.exec_driver_sql(f"BEGIN; {_NO_TIMEOUTS}; SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})").close()

    def begin_snapshot(self, connection: Connection) -> None:
        connection.exec_driver_sql(f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_NO_TIMEOUTS}")

    def publish(self, connection: Connection, sender: str, topics: Collection[str]) -> None:
        connection.exec_driver_sql(_NOTIFY, ([f"{sender} {topic}" for topic in topics],)).close()

    def commit(self, connection: Connection) -> None:
        try:
            # After an error that a change has swallowed, a bare COMMIT would roll back and report success.
            connection.exec_driver_sql("SET LOCAL lock_timeout = 0; COMMIT")
        except Outage as outage:
            if connection.invalidated:
                raise Unconfirmed(outage.cause) from None
            raise

    def start(self, signals: Signals, /) -> None:
        self._signals, self._listener = signals, Listener(self._connect, signals)

    def tick(self) -> None:
        assert self._listener
        self._listener.check()

    async def hear_others(self) -> None:
        """Wait for a notification of our own. They arrive in the order of commits, so all earlier ones have come.

        If the listener is cut off, `EVERYTHING` ends the wait instead, and that drops every cache.
        """
        with self._signals.watch(echo := f"echo:{secrets.token_hex(8)}") as heard:
            await self.read(lambda connection: self.publish(connection, "", [echo]))
            await heard.wait()

    async def read(self, query: Callable[[Connection], T]) -> T:
        try:
            async with asyncio.timeout(READ_SECONDS):
                return await asyncio.get_running_loop().run_in_executor(self._readers, self._run, query)
        except TimeoutError:
            raise Unreachable(f"no answer within {READ_SECONDS} seconds") from None

    async def scan(self, query: Callable[[Connection], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._scanners, self._run, query)

    def close(self) -> None:
        if self._listener:
            self._listener.close()
        for threads in (self._readers, self._scanners):
            threads.shutdown(cancel_futures=True)
        self.engine.dispose()

    def _connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(autocommit=True, **self._options)
        try:
            connection.execute(_SESSION)
        except psycopg.Error:
            connection.close()
            raise
        return connection

    def _run(self, query: Callable[[Connection], T]) -> T:
        with self.engine.connect() as connection:
            try:
                return query(connection)
            except Unreachable:
                pass  # a pooled connection may have died long ago, and reading again does no harm
        with self.engine.connect() as connection:
            return query(connection)


def _explain(context: ExceptionContext) -> Refused | None:
    error = context.original_exception
    if not isinstance(error, psycopg.Error):
        return None
    if outage := _OUTAGES.get(error.sqlstate or ""):
        # Only a new connection can find the new primary.
        context.is_disconnect |= outage is Unreachable
        return outage(error)
    # A failure to connect has no SQLSTATE, or that of a server which is shutting down.
    is_away = isinstance(error, psycopg.OperationalError) and (error.sqlstate or "08").startswith(("08", "57P"))
    if context.is_disconnect or is_away:
        return Unreachable(error)
    if isinstance(error, psycopg.DataError | psycopg.errors.ProgramLimitExceeded):
        return Refused("Text cannot hold the NUL character." if "NUL" in str(error) else "A value is out of range.")
    return None


class Subscription:
    """A connection that listens, and another that sends it heartbeats.

    A connection can answer queries, and even hear itself, while it loses what others send.
    """

    def __init__(self, connect: Callable[[], psycopg.Connection[Any]]) -> None:
        self.heartbeats = f"toolpane_{secrets.token_hex(8)}"
        with contextlib.ExitStack() as opened:
            self.connection = opened.enter_context(contextlib.closing(connect()))
            self._sender = opened.enter_context(contextlib.closing(connect()))
            self.connection.execute(f"LISTEN toolpane; LISTEN {self.heartbeats}")
            self.close = opened.pop_all().close

    def beat(self) -> None:
        self._sender.execute(f"NOTIFY {self.heartbeats}", prepare=False)


class Listener:
    """Hears other nodes by LISTEN, on a thread of its own, and says `EVERYTHING` if it may have missed any."""

    def __init__(self, connect: Callable[[], psycopg.Connection[Any]], signals: Signals) -> None:
        self._connect = connect
        self._signals = signals
        # What a cache holds is no older than this.
        self._fresh_at = time.monotonic()
        self._closed = threading.Event()
        first = self._subscribe()
        # Closing one end wakes the thread that waits on the other.
        self._wakeup_sender, self._wakeup = socket.socketpair()
        self._thread = threading.Thread(target=self._listen, args=(first,), name="toolpane-listener", daemon=True)
        self._thread.start()

    def check(self) -> None:
        """Signal `EVERYTHING` if the heartbeat is late, since a connection can go silent without closing."""
        if time.monotonic() - self._fresh_at > TRUST_SECONDS:
            self._fresh_at = time.monotonic()
            self._signals.deliver([EVERYTHING])

    def close(self) -> None:
        self._closed.set()
        self._wakeup_sender.close()
        self._thread.join(1)

    def _subscribe(self) -> Subscription | None:
        try:
            return Subscription(self._connect)
        except psycopg.Error as error:
            Unreachable(error).report()
            return None

    def _listen(self, subscription: Subscription | None) -> None:
        with self._wakeup:
            while True:
                if subscription:
                    self._follow(subscription)
                if self._closed.wait(HEARTBEAT_SECONDS):
                    return
                if subscription := self._subscribe():
                    self._signals.deliver_soon([EVERYTHING])

    def _follow(self, subscription: Subscription) -> None:
        """Deliver notifications until the connection is lost or deaf, or the listener closed."""
        try:
            with contextlib.closing(subscription), selectors.DefaultSelector() as sockets:
                sockets.register(subscription.connection.fileno(), selectors.EVENT_READ)
                sockets.register(self._wakeup, selectors.EVENT_READ)
                beat_at, was_heard = 0.0, True
                while not self._closed.is_set():
                    if was_heard and (now := time.monotonic()) - beat_at >= HEARTBEAT_SECONDS:
                        subscription.beat()
                        beat_at, was_heard = now, False
                    if self._deliver(subscription):
                        self._fresh_at, was_heard = beat_at, True
                    elif not was_heard and time.monotonic() - beat_at > DEAF_SECONDS:
                        return Unreachable(_DEAF).report()
                    sockets.select(beat_at + (HEARTBEAT_SECONDS if was_heard else DEAF_SECONDS) - time.monotonic())
        except psycopg.Error as error:
            Unreachable(error).report()

    def _deliver(self, subscription: Subscription) -> bool:
        """Deliver the signals that have come. Returns whether a heartbeat has, and so all that were sent before it."""
        has_beaten = False
        while notices := list(subscription.connection.notifies(timeout=0)):
            has_beaten |= any(each.channel == subscription.heartbeats for each in notices)
            heard = [each.payload.partition(" ") for each in notices if each.channel != subscription.heartbeats]
            if topics := {topic for sender, _, topic in heard if sender != self._signals.sender}:
                self._signals.deliver_soon(topics)
        return has_beaten
