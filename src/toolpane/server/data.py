"""Opens the data of `serve`, for the server itself and for the operator's commands."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from toolpane.calls.core import Core
from toolpane.calls.lifetime import open_core
from toolpane.settings import Settings
from toolpane.sites.stored import StoredAccess
from toolpane.store import facts


@asynccontextmanager
async def open_server_core(settings: Settings, *, chores: bool = False) -> AsyncIterator[Core]:
    """Without `chores`, the process takes on no work that others have left: a command must not."""
    async with open_core(settings, settings.folder / "server", StoredAccess, chores=chores) as core:
        await facts.check_key(core.database, core.key)
        last_served_at = await core.database.read(facts.get_fact, facts.PUBLIC_URL)
        core.public_url = core.public_url or last_served_at or "http://127.0.0.1:8000"
        yield core
