"""Exports the audit log, which is itself audited."""

from collections.abc import AsyncIterator

from msgspec.structs import asdict, replace

from toolpane.jsontext import iso
from toolpane.sites.authority import Actor, record
from toolpane.store.audit.search import Entry, Filter, Found, search
from toolpane.store.database import Database

BATCH = 1000


class Exported(Entry, frozen=True):
    # `at`, for people.
    time: str


async def export_audit(database: Database, actor: Actor, wanted: Filter) -> AsyncIterator[list[Exported]]:
    """Check a filter and audit its export. What this returns gives all that match, the newest first."""

    async def batches(found: Found) -> AsyncIterator[list[Exported]]:
        while True:
            yield [Exported(**asdict(each), time=iso(each.at)) for each in found.entries]
            if found.older is None:
                return
            found = await database.scan(search, replace(wanted, before=found.older), BATCH)

    first = await database.scan(search, wanted, BATCH)
    await database.write(record, actor, "export audit", wanted.site_id)
    return batches(first)
