"""What was asked of a second person, who decided, and what ran. Each look at it is audited."""

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, select, true

from toolpane import jsontext, surfaces
from toolpane.asks.inbox import Narrowing, candidates, filters, row_by_row, without_bodies
from toolpane.asks.outcomes import result_of
from toolpane.asks.views import label_of
from toolpane.errors import NotFound
from toolpane.people import Site
from toolpane.sites.authority import Actor, record
from toolpane.store import asks as stored
from toolpane.store import audit
from toolpane.store.ask_search import Search
from toolpane.store.asks import Ask, Edit
from toolpane.store.audit.search import within
from toolpane.store.database import Database
from toolpane.store.pagination import Page
from toolpane.surfaces.passwords import without_passwords

# Asks to a query of an export, and the bytes of their bodies that are in memory at once.
BATCH, BATCH_BYTES = 200, 2_000_000


class Filter(Narrowing, frozen=True, kw_only=True):
    # Of when it was asked: ISO dates or times, in UTC unless they name a zone. Both ends count.
    since: str | None = None
    until: str | None = None


class Held(Struct, frozen=True):
    by: str
    count: int = 1
    why: str = ""


class Verdict(Struct, frozen=True):
    stage: int
    by: str
    # `approve`, `reject`, or the action of a question's button.
    verdict: str
    comment: str
    at: str
    # Whether a later edit has undone it.
    is_void: bool = False
    # The end of the standing approval that was given with it.
    stands_until: str | None = None
    passkey: bool = False


class Edited(Struct, frozen=True):
    by: str
    at: str
    before: dict[str, Any]
    after: dict[str, Any]


class Evidence(Struct, frozen=True, kw_only=True):
    """One ask, as it is exported. It has no result but an error, since a result is its caller's."""

    id: str
    site: str
    kind: str
    asked_at: str
    caller: str
    client: str | None
    agent: str | None
    app: str
    version: str
    tool: str
    title: str
    # Of an approval: the values that were asked for, and those that were approved after any edit.
    asked: dict[str, Any] | None
    arguments: dict[str, Any] | None
    edits: list[Edited]
    # What the rules' previews showed to those who decided, as text.
    previews: list[str]
    # Of a question: its surface as text, and what was entered.
    question: str | None
    answer: dict[str, Any] | None
    # Whom each stage named, and why it held the call.
    stages: list[Held]
    decisions: list[Verdict]
    outcome: str
    closed_at: str | None
    # How often the handler started.
    runs: int
    # Why it failed or was cancelled.
    reason: str | None


async def search(database: Database, actor: Actor, site: Site, wanted: Filter, page: Page) -> list[Ask]:
    """List asks without their bodies, the newest first. The key of a page is `created_at` and `id`."""
    found = await database.scan(_find, site.id, wanted, page)
    await database.write(record, actor, "search approvals", site.id, detail=_in_words(wanted))
    return found


async def look_at(database: Database, actor: Actor, site: Site, ask_id: str) -> Ask:
    ask = await database.read(stored.get, ask_id) if ask_id.isalnum() else None
    if not (ask and ask.site_id == site.id and ask.has_second_person):
        raise NotFound("This site has no such approval. What people answer for themselves is private.")
    await database.write(audit.append, ask.record(actor.email, actor.door, "view approval"))
    return ask


async def export(database: Database, actor: Actor, site: Site, wanted: Filter) -> AsyncIterator[list[Evidence]]:
    """Check a filter and audit its export. What this returns gives all that match, a few at a time."""

    async def batches(found: list[Ask]) -> AsyncIterator[list[Evidence]]:
        while found:
            for ids in _by_size(found):
                yield await database.scan(_read, site, ids)
            found = await database.scan(_find, site.id, wanted, Page(after=key_of(found[-1]), size=BATCH))

    first = await database.scan(_find, site.id, wanted, Page(size=BATCH))
    await database.write(record, actor, "export approvals", site.id, detail=_in_words(wanted))
    return batches(first)


def key_of(ask: Ask) -> tuple[str, str]:
    return str(ask.created_at), ask.id


def deciders(ask: Ask) -> list[str]:
    answerer = ask.answer_summary.email if ask.answer_summary else None
    return list(dict.fromkeys(filter(None, [*(each.email for each in ask.decisions), answerer])))


def evidence_of(ask: Ask, site: Site) -> Evidence:
    values = stored.readable(ask.call) if ask.call else None
    result, answer = result_of(ask, ""), None if ask.is_approval else ask.answer
    verdicts = [
        Verdict(
            each.stage + 1,
            each.email,
            each.verdict,
            each.comment,
            jsontext.iso(each.at),
            each.revision < ask.revision,
            _iso(each.stands_until),
            each.passkey,
        )
        for each in ask.decisions
    ]
    if answer:
        verdicts.append(Verdict(1, answer.email or "", answer.name, "", jsontext.iso(answer.at)))
    return Evidence(
        id=ask.id,
        site=site.slug,
        kind=ask.kind,
        asked_at=jsontext.iso(ask.created_at),
        caller=ask.caller_email,
        client=ask.client,
        agent=ask.agent,
        app=ask.app,
        version=ask.version,
        tool=ask.tool,
        title=ask.title,
        asked=None if values is None else _before(ask.edits or (), values),
        arguments=values,
        edits=[Edited(each.email, jsontext.iso(each.at), each.before, each.after) for each in ask.edits or ()],
        previews=[surfaces.as_text(each.surface) if each.surface else each.text for each in ask.briefings or ()],
        question=None if ask.is_approval else surfaces.as_text(ask.surface),
        answer=without_passwords(ask.surface, answer.data_model) if answer else None,
        stages=[Held(str(each.by), each.count, each.why) for each in ask.stages] or [Held(str(ask.answered_by))],
        decisions=verdicts,
        outcome=label_of(ask).lower(),
        closed_at=_iso(ask.closed_at),
        runs=ask.runs,
        reason=result.text if result and result.is_error else ask.reason,
    )


def _iso(at: float | None) -> str | None:
    return jsontext.iso(at) if at else None


def _before(edits: Sequence[Edit], values: dict[str, Any]) -> dict[str, Any]:
    for edit in reversed(edits):
        values = {name: value for name, value in values.items() if name not in edit.names} | edit.before
    return values


def _find(connection: Connection, site_id: str, wanted: Filter, page: Page) -> list[Ask]:
    source = candidates(connection, [site_id], wanted)
    ask = source.c
    query = select(ask.id).where(
        ask.site_id == site_id,
        ask.has_second_person == true(),
        row_by_row(Search(wanted.search).finds(ask.search_text), *filters(source, wanted)),
        *within(ask.created_at, wanted.since, wanted.until),
    )
    return without_bodies(connection, connection.scalars(page.of(query, ask.created_at, ask.id, descending=True)).all())


def _by_size(found: list[Ask]) -> Iterator[list[str]]:
    ids, size = [], 0
    for ask in found:
        ids.append(ask.id)
        if (size := size + ask.size) > BATCH_BYTES or ask is found[-1]:
            yield ids
            ids, size = [], 0


def _read(connection: Connection, site: Site, ids: list[str]) -> list[Evidence]:
    return [evidence_of(ask, site) for ask in stored.get_many(connection, ids)]


def _in_words(wanted: Filter) -> str | None:
    """Describe a filter for the audit, which holds no arguments, and so not the text that was searched for."""
    given = msgspec.to_builtins(wanted)
    return (
        ", ".join("a search" if name == "search" else f"{name} {value[:100]}" for name, value in given.items()) or None
    )
