"""The inbox page, which follows changes as they happen."""

import asyncio
import zlib
from typing import Any, get_args
from urllib.parse import urlencode

import msgspec
from markupsafe import Markup
from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane.asks import inbox
from toolpane.asks.inbox import MAX_COUNT, InboxFilter, Outcome, Owner
from toolpane.sites.authority import ACCESS_CHANGED
from toolpane.web.listings import chosen_in, cursor_in
from toolpane.web.pages import core_of, json_reply, page, templates
from toolpane.web.sessions import signed_in


class _Lists(Struct, frozen=True):
    revision: str
    html: str
    counts: dict[str, str]


async def show(request: Request) -> Response:
    owner, access = await _owner(request), core_of(request).access
    lists = await _lists(request, owner)
    return page(
        request,
        "inbox.html",
        wanted=chosen_in(request, InboxFilter),
        lists=Markup(lists.html),
        counts=lists.counts,
        sites=sorted(site.slug for site in owner.memberships),
        apps=sorted({name for site in owner.memberships for name in await access.app_names(site.id)}),
        outcomes=get_args(Outcome),
        data=lists.revision,
    )


async def changes(request: Request) -> Response:
    """Answer with the lists once they differ from the revision `seen`."""
    seen, owner = request.query_params.get("seen", ""), await _owner(request)
    with core_of(request).watches.open(owner.id, ACCESS_CHANGED, *owner.topics) as watch:
        async for _ in watch:
            now = await _owner(request)
            if (lists := await _lists(request, now)).revision != seen:
                return json_reply(lists)
            if now.topics != owner.topics:
                break  # the page's next request listens for the new ones
            await asyncio.sleep(0.2)  # on a busy site, one reading covers many changes
    return json_reply({"revision": seen})


async def count(request: Request) -> Response:
    return json_reply(_numeral(await core_of(request).database.scan(inbox.count, await _owner(request), "you")))


async def _owner(request: Request) -> Owner:
    core = core_of(request)
    return await inbox.owner_of(core.database, core.access, (await signed_in(request)).id)


async def _lists(request: Request, owner: Owner) -> _Lists:
    wanted, after = chosen_in(request, InboxFilter), cursor_in(request)
    found = await core_of(request).database.scan(inbox.read_inbox, owner, wanted, after)

    def link(**changed: Any) -> str:
        return f"/asks?{urlencode(msgspec.to_builtins(wanted) | changed, doseq=True)}"

    counts = {str(name): _numeral(number) for name, number in found.counts.items()}
    shown = {"lists": found.lists, "wanted": wanted, "is_first": not after, "link": link}
    html = templates.get_template("inbox_lists.html").render(shown)
    return _Lists(f"{zlib.crc32(f'{counts}{html}'.encode()):x}", html, counts)


def _numeral(count: int) -> str:
    return f"{MAX_COUNT - 1}+" if count == MAX_COUNT else str(count or "")


routes = [Route("/asks", show), Route("/asks/changes", changes), Route("/asks/count", count)]
