"""The model and MCP client libraries take seconds to import, so that happens on first use, off the event loop."""

import asyncio
import importlib

_loaded: set[str] = set()


async def load(module: str) -> None:
    if module not in _loaded:
        await asyncio.to_thread(importlib.import_module, module)
        _loaded.add(module)
