"""The interface of all that differs between SQLite and PostgreSQL. Queries do not."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol, TypeVar

from sqlalchemy import Connection, Engine

from toolpane.errors import Refused
from toolpane.store.database.signals import Signals
from toolpane.store.database.sqlite import FILE_NAME, Sqlite

T = TypeVar("T")


class Backend(Protocol):
    # Its connections are in autocommit, and raise an `Outage` where the query is not at fault.
    engine: Engine

    def check(self) -> None:
        """Refuse a database that lacks something which a worker relies on. It changes nothing."""

    def restore_lock(self) -> AbstractContextManager[None]:
        """Hold the lock by which `is_restoring` knows. It ends with its process, however that ends."""

    def is_restoring(self, connection: Connection) -> bool: ...

    def begin(self, connection: Connection, *, is_group: bool = False) -> None: ...

    def begin_migration(self, connection: Connection) -> None:
        """Begin a transaction that only one worker can hold, so that those which start together queue."""

    def begin_snapshot(self, connection: Connection) -> None:
        """Begin a read of one moment, which holds up nobody."""

    def publish(self, connection: Connection, sender: str, topics: Collection[str]) -> None:
        """Signal other workers, if this transaction commits."""

    def commit(self, connection: Connection) -> None:
        """Commit, or raise `Unconfirmed` if the outcome is not known."""

    def start(self, signals: Signals, /) -> None:
        """Begin to hear other workers. The methods below need this first."""

    def tick(self) -> None:
        """Look for signals. It is called on the event loop, ten times a second."""

    async def hear_others(self) -> None: ...

    async def read(self, query: Callable[[Connection], T]) -> T: ...

    async def scan(self, query: Callable[[Connection], T]) -> T: ...

    def close(self) -> None: ...


def backend_for(folder: Path, url: str) -> Backend:
    if not url:
        return Sqlite(folder / FILE_NAME)
    try:
        from toolpane.store.database.postgres import Postgres
    except ImportError:
        raise Refused(
            "TOOLPANE_DATABASE_URL is set, and PostgreSQL's driver is not installed. "
            "Install Toolpane with its extra, as `toolpane[postgres]`."
        ) from None
    return Postgres(url)
