"""Brings a database up to this release. Each file in `versions/` is named after its revision."""

import sqlite3
import time
from pathlib import Path

from sqlalchemy import Connection, inspect
from sqlalchemy.exc import OperationalError

from toolpane.errors import Refused

FOLDER = Path(__file__).parent


def migrate(connection: Connection) -> None:
    known = sorted(path.name.partition("_")[0] for path in FOLDER.glob("versions/[0-9]*.py"))
    found = _revision(connection)
    if found == known[-1]:
        return
    if found and found not in known:
        raise Refused(
            f"This data was written by a newer Toolpane (format {found}; this one reads up to {known[-1]}). "
            "Nothing was changed. Upgrade Toolpane."
        )
    # Alembic takes longer to import than the rest of a start, so only a start that needs it pays.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    _use_wal(connection)
    # Workers that start together queue here, and all but the first find nothing left to do.
    connection.exec_driver_sql("BEGIN IMMEDIATE")
    command.upgrade(config, "head")
    connection.exec_driver_sql("COMMIT")


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _use_wal(connection: Connection, tries: int = 100) -> None:
    try:
        connection.exec_driver_sql("PRAGMA journal_mode=WAL").close()
    except OperationalError as error:
        # SQLite does not wait for this lock, as it does for others.
        if not tries or getattr(error.orig, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
            raise
        time.sleep(0.05)
        _use_wal(connection, tries - 1)
