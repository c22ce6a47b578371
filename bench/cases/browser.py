"""The MCP Apps view in Chromium, from a new frame to the first paint of what it shows."""

import json
import shutil
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median

from playwright.async_api import async_playwright

from bench.apps.cards import work
from bench.cases.calls import CARD
from bench.servers import PEERS
from bench.table import row
from toolpane.browser import self_contained_view

PREFAB = ["uv", "run", "--quiet", "--isolated", "--no-project", "--with=prefab-ui==0.22.0", PEERS / "prefab_card.py"]
LOADS = 5
# People take a response within this time as immediate.
STALL_MILLISECONDS = 100


@asynccontextmanager
async def _chromium():
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(
            executable_path=shutil.which("chromium-headless-shell") or shutil.which("chromium")
        )


async def _shown(browser, view, surface, selector, text):
    """A page with nothing cached and no network, and the ms that it took to show the text."""
    page = await browser.new_page(offline=True)
    await page.add_script_tag(path=Path(__file__).with_name("host.js"))
    result = surface and json.dumps({"content": [], "__surface": surface})
    await page.evaluate(
        "([view, text]) => void Object.assign(window, {view, result: JSON.parse(text)})", [view, result]
    )
    return page, await page.evaluate("(wanted) => show(result, ...wanted)", [selector, text])


async def paint():
    views = {self_contained_view(): work.card(**CARD)[1], subprocess.check_output(PREFAB, text=True): None}
    times = {view: [] for view in views}
    async with _chromium() as browser:
        for view, surface in [*views.items()] * LOADS:
            page, milliseconds = await _shown(browser, view, surface, ":not(:has(*), script, style)", CARD["title"])
            times[view].append(milliseconds)
            await page.close()
    ours, prefab = map(median, times.values())
    yield row("first paint of a card", ours, "ms", "Prefab, bundled", prefab, 5)


async def sort():
    first = min((order["customer"] for order in work.ORDERS), key=lambda name: int(name.split()[1]))
    shows, sorts = [], []
    async with _chromium() as browser:
        for _ in range(LOADS):
            page, milliseconds = await _shown(browser, self_contained_view(), work.table(10_000)[1], "td", "Lyon")
            shows.append(milliseconds)
            sorts.append(await page.evaluate("(first) => sortBy('Customer', first)", first))
            await page.close()
    for name, times in [("shown in a new frame", shows), ("sorted by text", sorts)]:
        yield row(f"10,000 rows in Chromium, {name}", median(times), "ms", "a visible stall", STALL_MILLISECONDS, 1)
