"""Frees the memory, the connections and the files of the versions that nothing needs any more."""

import asyncio
import gc
from typing import Annotated, List, Optional  # noqa: UP035

from toolpane.apps.python import modules
from toolpane.calls import returned
from toolpane.core import Core
from toolpane.jobs.scheduler import logged
from toolpane.mcp import headers
from toolpane.sites.authority import ACCESS_CHANGED
from toolpane.store.database.signals import until
from toolpane.ui import shapes

# No signal tells that an old version's last call or ask has ended.
LOOK_SECONDS = 60
# A run of changes leads to one look.
SETTLE_SECONDS = 1

_TYPING_CACHE_SIZE = 128


async def unload_forever(core: Core) -> None:
    with core.database.signals.watch(ACCESS_CHANGED) as changed:
        while True:
            await until(changed, LOOK_SECONDS)
            await asyncio.sleep(SETTLE_SECONDS)
            with logged("The unloading of versions"):
                await core.versions.unload_unneeded()
                if modules.unloaded.is_set():
                    modules.unloaded.clear()
                    _forget_types()
                    gc.collect()
                await core.versions.remove_unused_files()


def _forget_types() -> None:
    """Empty the caches that are keyed by a type or a schema. A class or a function holds its whole module."""
    headers.forget_schemas()
    returned.forget_types()
    shapes.schema_of.cache_clear()
    # `typing` remembers its latest subscripts, and has no public way to drop them but to make others.
    for _ in range(_TYPING_CACHE_SIZE):
        _ = List[Optional[Annotated[int, object()]]]  # noqa: UP006, UP045
