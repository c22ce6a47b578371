"""The inbox page, which follows changes as they happen."""

import asyncio
import zlib

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane.asks.inbox import inbox_of, topics_of
from toolpane.sites.authority import ACCESS_CHANGED
from toolpane.web.pages import core_of, json_reply, page, templates
from toolpane.web.sessions import signed_in

SHOWN = 50
MOST = 1000


async def show(request: Request) -> Response:
    revision, lists = await _lists(request, MOST if "show" in request.query_params else SHOWN)
    return page(request, "inbox.html", lists=lists, data=revision)


async def changes(request: Request) -> Response:
    core, seen = core_of(request), request.query_params.get("seen", "")
    person = await signed_in(request)
    topics = await topics_of(core.database, core.access, person.id)
    with core.watches.open(person.id, ACCESS_CHANGED, *topics) as watch:
        async for _ in watch:
            revision, lists = await _lists(request, MOST if seen.startswith(f"{MOST}.") else SHOWN)
            if revision != seen:
                return json_reply({"revision": revision, "html": str(lists)})
            if topics != await topics_of(core.database, core.access, person.id):
                break  # the page's next request listens for the new ones
            await asyncio.sleep(0.2)  # on a busy site, one reading covers many changes
    return json_reply({"revision": seen, "html": ""})


async def _lists(request: Request, shown: int) -> tuple[str, Markup]:
    core = core_of(request)
    inbox = await inbox_of(core.database, core.access, (await signed_in(request)).id, shown + 1)
    html = templates.get_template("inbox_lists.html").render(inbox=inbox, shown=shown, most=MOST)
    return f"{shown}.{zlib.crc32(html.encode()):x}", Markup(html)


routes = [Route("/asks", show), Route("/asks/changes", changes)]
