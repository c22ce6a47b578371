"""`/mcp` on a site with 50 apps and 2,000 tools, beside one app's own URL."""

import tempfile
from pathlib import Path

from bench.cases.calls import CARD, ERAS, IN_CARD, list_tools
from bench.client import MODERN, check
from bench.load import CARD_ROUNDS, compare
from bench.servers import APPS, EMAIL, SITE, toolpane
from bench.table import row


async def _show_card(session, connection, spare):
    name = "cards__show_card" if session.target.path == "/mcp" else "show_card"
    check(await session.call(connection, name, **CARD), *IN_CARD)


def _add_apps(setup):
    source = (APPS / "many/app.py").read_text().replace("range(500)", "range(41)")
    for number in range(49):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "app.py").write_text(source.replace('"many"', f'"many-{number}"'))
            setup.install(folder, SITE, expose=True)


async def site():
    listing = list_tools(b"many-48__find_orders_40")
    with toolpane("cards") as whole, toolpane("cards") as plain:
        _add_apps(whole.setup)
        whole.path, whole.headers = "/mcp", f"Authorization: Bearer {whole.setup.token(EMAIL, SITE)}\r\n"
        yield row("`tools/list` at `/mcp`, 2,014 tools", *await compare(listing, (whole, MODERN)), "µs")
        for version, era in ERAS.items():
            ours, theirs = await compare(_show_card, (whole, version), (plain, version), rounds=CARD_ROUNDS)
            yield row(f"card through `/mcp` with 50 apps, {era}", ours, "µs", "one app's URL", theirs, 0.909)
