"""Each run that must not repeat leaves a line in a file, which no failure of the database can undo."""

import asyncio
import os
from pathlib import Path

from toolpane import App, Context

app = App("ledger")


@app.tool(verb="UPDATE")
async def put(name: str, context: Context):
    """Store a value, and count it."""
    await context.storage.set(f"value:{name}", name * 20)
    return await context.storage.update("count", lambda count: count + 1, 0)


@app.tool(verb="GET")
async def get(name: str, context: Context):
    """Read a value back."""
    return await context.storage.get(f"value:{name}", "")


@app.tool(verb="UPDATE")
async def note(name: str):
    """Have an effect."""
    with Path(os.environ["FAULTS_LEDGER"]).open("a") as file:
        print(name, file=file)
    await asyncio.sleep(0.1)  # so that kills land in the middle
    return "Done."


@app.tool(verb="UPDATE", approval="caller")
async def pay(name: str):
    """Have an effect, once approved."""
    return await note(name)
