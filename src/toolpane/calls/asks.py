"""Opens asks, and says who may see and answer them."""

import html
import secrets
import time
from typing import Any

from msgspec.structs import replace
from sqlalchemy import Connection

from toolpane import surfaces
from toolpane.access import Installation
from toolpane.calls.call import Call
from toolpane.calls.core import Core
from toolpane.calls.limits import TooMany
from toolpane.calls.results import Result, Terms
from toolpane.errors import NotFound, Refused
from toolpane.notify import webhooks
from toolpane.people import VISITOR, User
from toolpane.sites import members
from toolpane.store import asks as stored
from toolpane.store.asks import Answer, Ask

MAX_PENDING = 10_000


async def open_ask(
    core: Core, call: Call, installation: Installation, result: Result, terms: Terms, **approval: Any
) -> Ask:
    """Store an ask. An approval that is already pending for the same call is returned instead."""
    if call.is_poll:
        raise Refused(f"A Loader cannot poll `{call.name}`, since it waits for a person.")
    caller, surface, now = call.caller, result.surface or {}, time.time()
    expires_at = now + core.settings.ask_days * 86_400
    timeouts = [now + (loader.timeout or 0) for loader in loaders_of(surface, terms.answered_by) if not loader.poll]
    ask = Ask(
        # In order of time, so that asks which share a commit also share the pages of their indexes.
        id=f"{int(now):08x}{secrets.token_hex(8)}",
        site_id=caller.site.id,
        app=call.app,
        version=call.version or installation.version,
        tool=call.name,
        caller_id=caller.user.id,
        caller_email=caller.user.email,
        external=caller.external,
        title=(surfaces.title(surface) or call.name).replace("\0", ""),
        status="pending",
        created_at=now,
        expires_at=expires_at,
        due_at=min([expires_at, *timeouts]),
        surface=surface,
        content=result.content,
        on_action=terms.on_action,
        state=terms.state,
        answered_by=terms.answered_by,
        **approval,
    )
    if ask.needs_server:
        await core.versions.keep(ask.version)
    notice = _notice(core, call, ask) if installation.has_webhook else None
    return await mark_if_stranded(core, await core.database.write(_add, ask, notice))


async def mark_if_stranded(core: Core, ask: Ask) -> Ask:
    """Only an ask that waits for a second person costs a look at the members."""
    if ask.status != "pending" or core.local or ask.answered_by is None or ask.answered_by == "caller":
        return ask
    has_answerer = await core.database.scan(members.has_answerer, ask.site_id, ask.answered_by, ask.caller_id)
    return replace(ask, is_stranded=not has_answerer)


def why_stranded(ask: Ask) -> str:
    return (
        f"Nobody can answer this yet: it needs {answerer_in_words(ask)} other than its caller, and the site has none. "
        "An admin must add one."
    )


def _add(connection: Connection, ask: Ask, notice: dict[str, Any] | None) -> Ask:
    if ask.fingerprint and (same := stored.with_fingerprint(connection, ask.fingerprint)):
        if same.expires_at > ask.created_at:
            return same
        stored.change(connection, same, fingerprint=None)
    if stored.count_pending(connection, ask.caller_id) >= MAX_PENDING:
        raise TooMany(f"You have {MAX_PENDING:,} pending asks, which is the limit. Answer or cancel some.")
    stored.add(connection, ask)
    if notice:
        webhooks.enqueue(connection, ask.site_id, ask.id, notice)
    return ask


def _notice(core: Core, call: Call, ask: Ask) -> dict[str, Any]:
    """Whoever reads the channel may not see the ask, so this holds nothing of its arguments or surface."""
    kind, url = "approval" if ask.is_approval else "answer", ask_url(core, ask.id)
    text = f"{ask.caller_email} called {ask.tool} in {ask.app}. It waits for the {kind} of {answerer_in_words(ask)}"
    about = {"id": ask.id, "url": url, "site": call.caller.site.slug, "app": ask.app, "tool": ask.tool}
    people = {"caller": ask.caller_email, "answeredBy": ask.answered_by or "caller", "approval": ask.is_approval}
    # Slack reads `<...>` as a link or a mention.
    return {"text": f"{html.escape(text, quote=False)}: <{url}>", "type": "ask.opened", "ask": about | people}


def loaders_of(surface: dict[str, Any], answered_by: str | None) -> list[surfaces.LoaderSpec]:
    """The Loaders that can end an ask. None can where a person must answer."""
    found = [] if answered_by else surfaces.loaders(surface)
    return [loader for loader in found if loader.poll or loader.timeout is not None]


def ask_url(core: Core, ask_id: str) -> str:
    return f"{core.public_url}/asks/{ask_id}"


def may_answer(core: Core, ask: Ask, user: User) -> bool:
    """`user` must be the person's standing in the ask's own site."""
    if core.local:
        return True
    if ask.answered_by in (None, "caller"):
        return user.id == ask.caller_id
    return user.id != ask.caller_id and ask.answered_by in duties(user)


def duties(user: User) -> list[str]:
    """The values of `answered_by`, besides `caller`, that mean this person."""
    return [f"group:{group}" for group in user.groups] + (["admin"] if user.role == "admin" else [])


def answerer_in_words(ask: Ask) -> str:
    if ask.answered_by in (None, "caller"):
        return ask.caller_email
    return "a site admin" if ask.answered_by == "admin" else f"a member of {str(ask.answered_by)[6:]}"


def who_answered(ask: Ask, answer: Answer) -> str:
    """A widget's visitor is not told a member's address."""
    is_private = ask.caller_id.startswith(VISITOR) and answer.user_id != ask.caller_id
    return answerer_in_words(ask) if is_private else answer.email or "its Loader"


async def find_ask(core: Core, ask_id: str, user_id: str, *, within: tuple[str, str] | None = None) -> tuple[Ask, User]:
    """The ask, and the person's standing in its site. A token reaches only asks `within` its site and app."""
    ask = await core.database.read(stored.get, ask_id) if ask_id.isalnum() else None
    member = ask and within in (None, (ask.site_id, ask.app)) and await core.access.member(ask.site_id, user_id)
    if ask and member and (user_id in (ask.caller_id, ask.answerer_id) or may_answer(core, ask, member[0])):
        return ask, member[0]
    raise NotFound("No such ask. Check its id: only its caller and those who must answer it can see an ask.")
