"""Opens the data of `serve`, for the server itself and for the operator's commands."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

from toolpane.access.stored import StoredAccess
from toolpane.calls.core import Core
from toolpane.calls.lifetime import every, open_core
from toolpane.errors import Refused
from toolpane.server import retention
from toolpane.settings import Settings
from toolpane.store import server_metadata


def server_folder(settings: Settings) -> Path:
    return settings.folder / "server"


@asynccontextmanager
async def open_server_core(settings: Settings, *, chores: bool = False) -> AsyncIterator[Core]:
    """Without `chores`, the process takes on no work that others have left: a command must not."""
    if settings.database_url and not settings.secret_key:
        raise Refused(
            "With TOOLPANE_DATABASE_URL, every node and command needs the same TOOLPANE_SECRET_KEY. "
            "Make one with `openssl rand -hex 32`, and keep it apart from the database."
        )
    folder, url = server_folder(settings), settings.database_url
    async with open_core(settings, folder, StoredAccess, chores=chores, database_url=url) as core:
        await core.vault.check_key()
        last_served_at = await core.database.read(server_metadata.get_metadata, server_metadata.PUBLIC_URL)
        core.public_url = core.public_url or last_served_at or "http://127.0.0.1:8000"
        async with _chores(core) if chores else nullcontext():
            yield core


@asynccontextmanager
async def _chores(core: Core) -> AsyncIterator[None]:
    tasks = [
        asyncio.create_task(core.vault.follow_key()),
        every(60, lambda: retention.clean_if_due(core.database, core.settings.keep_days)),
    ]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
