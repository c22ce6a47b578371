"""`toolpane approvals`: what was asked of a second person, who decided, and what ran."""

import sys

from msgspec import Struct

from toolpane.asks import evidence
from toolpane.asks.evidence import Evidence, Filter
from toolpane.asks.inbox import Outcome, badge_of, in_a_line, previews
from toolpane.cli.operator import SiteName, on_site
from toolpane.cli.output import AsCsv, AsJson, export_format, print_export, print_rows, say
from toolpane.sites.authority import OPERATOR
from toolpane.store.pagination import Page

SHOWN = 50


class _Row(Struct, frozen=True):
    id: str
    asked_at: float
    caller: str
    tool: str
    outcome: str
    decided_by: list[str]
    values: str


async def approvals(
    *,
    site: SiteName,
    search: str = "",
    app: str = "",
    outcome: Outcome | None = None,
    since: str | None = None,
    until: str | None = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Print the asks that a second person had to answer, the newest first.

    Args:
        search: Words of the title, the values or the people.
        app: Only this app's.
        outcome: Only those that stand so.
        since: The first day or time at which one was asked, such as 2026-01-31 or 2026-01-31T09:30, in UTC.
        until: The last day or time.
    """
    wanted, out = Filter(search=search, app=app, outcome=outcome, since=since, until=until), sys.stdout.buffer
    async with on_site(site) as (core, found):
        if format := export_format(as_json, as_csv):
            return await print_export(
                out, await evidence.export(core.database, OPERATOR, found, wanted), Evidence, format
            )
        listed = await evidence.search(core.database, OPERATOR, found, wanted, Page(size=SHOWN + 1))
    rows = [
        _Row(
            ask.id,
            ask.created_at,
            ask.caller_email,
            f"{ask.app}/{ask.tool}",
            badge_of(ask),
            evidence.deciders(ask),
            values,
        )
        for ask, values in zip(listed, map(in_a_line, previews(listed)), strict=True)
    ]
    print_rows(rows[:SHOWN], False, "No approval matches.")
    if rows[SHOWN:]:
        say(f"These are the newest {SHOWN}. For all of them, add --json or --csv.")
    return None
