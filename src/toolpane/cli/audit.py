"""`toolpane audit`."""

from typing import Annotated

from cyclopts import Parameter, validators

from toolpane.cli.operator import on_server, site_id_of
from toolpane.cli.output import AsJson, print_rows, say
from toolpane.store.audit.search import Filter, Kind, search

_COLUMNS = ["at", "site", "actor", "door", "event", "app", "target", "outcome", "ask_id", "detail"]


async def audit(
    *,
    site: str | None = None,
    actor: str | None = None,
    app: str | None = None,
    target: str | None = None,
    kind: Kind | None = None,
    outcome: str | None = None,
    ask: str | None = None,
    since: str | None = None,
    until: str | None = None,
    before: int | None = None,
    limit: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=1_000_000))] = 50,
    as_json: AsJson = False,
) -> None:
    """Print the audit log, the newest record first.

    Args:
        site: Only this site's records.
        actor: Who acted: an address, or `operator`.
        app: Only this app's.
        target: What was acted on: a tool, an endpoint or a person.
        kind: Calls, the steps of asks, or all else.
        outcome: Such as `ok`, `refused`, `error` or `verified`.
        ask: An ask's id, for who asked, who answered and what ran.
        since: The first day or time, such as 2026-01-31 or 2026-01-31T09:30, in UTC.
        until: The last day or time.
        before: Only records older than the one with this id.
        limit: The most records to print.
    """
    async with on_server() as core:
        wanted = Filter(
            site_id=await site_id_of(core, site),
            actor=actor,
            app=app,
            target=target,
            kind=kind,
            outcome=outcome,
            ask_id=ask,
            since=since,
            until=until,
            before=before,
        )
        found = await core.database.scan(search, wanted, limit)
    print_rows(found.entries, as_json, "No record matches.", _COLUMNS)
    if found.older:
        say(f"For older records, add --before {found.older}")
