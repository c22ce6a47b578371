"""Opens the data of `serve`, for the server itself and for the operator's commands."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from toolpane.access.stored import StoredAccess
from toolpane.core import Core, open_core
from toolpane.errors import Refused
from toolpane.server import retention
from toolpane.settings import Settings
from toolpane.store.jobs import Job, schedule


def server_folder(settings: Settings) -> Path:
    return settings.folder / "server"


def require_shared_key(settings: Settings) -> None:
    if settings.database_url and not settings.secret_key:
        raise Refused(
            "With TOOLPANE_DATABASE_URL, every node and command needs the same TOOLPANE_SECRET_KEY. "
            "Make one with `openssl rand -hex 32`, and keep it apart from the database."
        )


@asynccontextmanager
async def open_server_core(settings: Settings, *, takes_jobs: bool = False) -> AsyncIterator[Core]:
    """Open the server's data. Only a worker `takes_jobs`: a command must not take on work that others have left."""
    require_shared_key(settings)
    async with open_core(settings, server_folder(settings), StoredAccess, settings.database_url) as core:
        await core.vault.check_key()
        if takes_jobs:
            core.take_jobs()
            core.jobs.forever(core.vault.follow_key())
            core.jobs.handle("retention", partial(retention.clean_hourly, core.database, settings.keep_days))
            await core.database.write(schedule, Job("retention"), 60)
        yield core
