"""Brings a database up to this release. Each file in `migrations/versions/` is named after its revision."""

from pathlib import Path

from sqlalchemy import Connection, inspect

from toolpane.errors import Refused
from toolpane.store.database.backend import Backend

FOLDER = Path(__file__).parent.parent / "migrations"


def migrate(backend: Backend) -> None:
    with backend.engine.connect() as connection:
        if is_current(connection):
            return
        backend.begin_migration(connection)
        # Of workers that start together, all but the first find nothing left to do.
        if not is_current(connection):
            _upgrade(connection)
        backend.commit(connection)


def is_current(connection: Connection) -> bool:
    """Whether the database needs no migration. Raises if the data is from a newer release."""
    known = sorted(path.name.partition("_")[0] for path in FOLDER.glob("versions/[0-9]*.py"))
    found = revision(connection)
    if found and found not in known:
        raise Refused(
            f"This data was written by a newer Toolpane (format {found}; this one reads up to {known[-1]}). "
            "Nothing was changed. Upgrade Toolpane."
        )
    return found == known[-1]


def revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _upgrade(connection: Connection) -> None:
    # Alembic takes longer to import than the rest of a start, so only a start that needs it pays.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    command.upgrade(config, "head")
