"""The audit log, of one site or of all."""

from urllib.parse import urlencode

import msgspec
from msgspec import Struct
from starlette.responses import Response

from toolpane.errors import Refused
from toolpane.sites.audit_export import Exported, export_audit
from toolpane.sites.authority import administered, audited, require_org_admin
from toolpane.store import asks
from toolpane.store.audit.search import Entry, Filter, search
from toolpane.web.admin.downloads import download
from toolpane.web.admin.requests import AdminRequest, route
from toolpane.web.listings import PAGE_SIZE

_FILTERS = ("site", "actor", "app", "target", "kind", "outcome", "since", "until", "ask_id")
_OUTCOMES = (
    "ok",
    "held",
    "refused",
    "invalid",
    "error",
    "cancelled",
    "interrupted",
    "verified",
    "relayed",
    "automatic",
)


class Trail(Struct, frozen=True):
    """One ask or chain of asks, from the call that opened it to what its answer set off."""

    caller: str | None
    app: str | None
    tool: str | None
    answers: list[Entry]
    runs: list[Entry]
    # The id under which it is among the site's approvals, if it is.
    approval_id: str | None


async def _filter(admin: AdminRequest) -> tuple[dict[str, str], Filter]:
    query = {name: value.strip() for name, value in admin.request.query_params.items()}
    chosen = {name: query[name] for name in _FILTERS if query.get(name)}
    site_id = await _site_id(admin, chosen.get("site"))
    try:
        return chosen, msgspec.convert(
            chosen | {"site_id": site_id, "before": query.get("before")}, Filter, strict=False
        )
    except msgspec.ValidationError as error:
        raise Refused(f"This filter is not valid: {error}.") from None


async def export_log(admin: AdminRequest) -> Response:
    _, wanted = await _filter(admin)
    return await download(admin, "audit", Exported, lambda: export_audit(admin.core.database, admin.actor, wanted))


async def show_audit(admin: AdminRequest) -> Response:
    chosen, wanted = await _filter(admin)
    found = await admin.core.database.scan(search, wanted, PAGE_SIZE)
    return admin.show(
        "audit",
        entries=found.entries,
        trail=await _trail(admin, wanted) if wanted.ask_id and found.entries else None,
        chosen=chosen,
        outcomes=_OUTCOMES,
        newest=wanted.before is not None and f"?{urlencode(chosen)}",
        older=found.older and f"?{urlencode(chosen | {'before': found.older})}",
    )


async def _site_id(admin: AdminRequest, slug: str | None) -> str | None:
    if admin.site_if_any:
        return admin.site.id
    require_org_admin(admin.actor, "read the audit log of every site")
    return slug and (await admin.core.database.read(administered, admin.actor, slug)).id


async def _trail(admin: AdminRequest, wanted: Filter) -> Trail:
    database = admin.core.database
    steps = (await database.scan(search, Filter(site_id=wanted.site_id, ask_id=wanted.ask_id), 1000)).entries[::-1]
    calls = [each for each in steps if each.event in ("call", "on_action")]
    answers = [each for each in steps if each.event == "answer" and each.outcome != "refused"]
    # A later step of a form has no call of its own, so the ask itself says whose it is, while it is kept.
    ask = await database.read(asks.get, wanted.ask_id or "")
    caller = ask.caller_email if ask else next((each.actor for each in calls), None)
    runs = [each for each in calls if each.door == "follow-up"]
    return Trail(
        caller, steps[0].app, steps[0].target, answers, runs, ask.id if ask and ask.has_second_person else None
    )


routes = [
    route("GET", "/audit", show_audit),
    route("GET", "/audit.{format}", export_log),
    route("GET", "/sites/{site}/audit", show_audit, audited),
    route("GET", "/sites/{site}/audit.{format}", export_log, audited),
]
