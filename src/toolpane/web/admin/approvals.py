"""The evidence of a site's approvals: a list to search and export, and a page for each."""

from collections.abc import Iterator
from typing import Any, get_args
from urllib.parse import urlencode

import msgspec
from starlette.responses import Response

from toolpane import jsontext
from toolpane.asks import evidence
from toolpane.asks.details import details_of
from toolpane.asks.evidence import Evidence, Filter
from toolpane.asks.inbox import Outcome, badge_of, in_a_line, previews
from toolpane.asks.views import variant_of
from toolpane.sites.authority import audited
from toolpane.store.ask_search import printable
from toolpane.store.pagination import Page
from toolpane.web.admin.downloads import download
from toolpane.web.admin.requests import AdminRequest, route
from toolpane.web.listings import PAGE_SIZE, chosen_in, cursor_in


async def show_approvals(admin: AdminRequest) -> Response:
    wanted, after = chosen_in(admin.request, Filter), cursor_in(admin.request)
    found = await evidence.search(admin.core.database, admin.actor, admin.site, wanted, Page("", after, PAGE_SIZE + 1))
    listed, chosen = found[:PAGE_SIZE], msgspec.to_builtins(wanted)
    return admin.show(
        "approvals",
        rows=[
            (ask, values, evidence.deciders(ask), badge_of(ask), variant_of(ask))
            for ask, values in zip(listed, map(in_a_line, previews(listed)), strict=True)
        ],
        chosen=chosen,
        outcomes=get_args(Outcome),
        newest=after and f"?{urlencode(chosen)}",
        older=found[PAGE_SIZE:] and f"?{urlencode(chosen | {'after': evidence.key_of(listed[-1])}, doseq=True)}",
    )


async def export_approvals(admin: AdminRequest) -> Response:
    wanted = chosen_in(admin.request, Filter)
    return await download(
        admin, "approvals", Evidence, lambda: evidence.export(admin.core.database, admin.actor, admin.site, wanted)
    )


async def show_approval(admin: AdminRequest) -> Response:
    ask = await evidence.look_at(admin.core.database, admin.actor, admin.site, admin.request.path_params["id"])
    found = evidence.evidence_of(ask, admin.site)
    question = {"surface": ask.surface, "dataModel": found.answer, "chosen": ask.answer and ask.answer.component_id}
    return admin.show(
        "approval",
        ask=ask,
        evidence=found,
        details=await details_of(admin.core.access, ask, None),
        badge=(badge_of(ask), variant_of(ask)),
        asked=dict(_flat(found.asked or {})),
        values=dict(_flat(found.arguments or {})),
        data=[{"surface": each.surface} for each in ask.briefings or () if each.surface]
        if ask.is_approval
        else [question],
    )


def _flat(values: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Give each argument whole, as JSON, so that a text cannot pass for a number."""
    for name, value in values.items():
        yield printable(name), printable(msgspec.json.format(jsontext.dumps(value)))


routes = [
    route("GET", "/sites/{site}/approvals", show_approvals, audited),
    route("GET", "/sites/{site}/approvals.{format}", export_approvals, audited),
    route("GET", "/sites/{site}/approvals/{id}", show_approval, audited),
]
