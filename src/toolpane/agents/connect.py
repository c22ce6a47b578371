"""Connects a person's account at a remote server that is behind OAuth."""

import contextlib
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from toolpane.access import Caller
from toolpane.agents import transcript
from toolpane.agents.directory import caller_in
from toolpane.core import Core
from toolpane.errors import Refused
from toolpane.store import audit
from toolpane.store.database.signals import announce
from toolpane.upstream.gateway import RELIST
from toolpane.upstream.model import NeedsConnection, find_upstream

if TYPE_CHECKING:
    from toolpane.upstream.accounts import Account


async def begin_connect(core: Core, caller: Caller, app: str, session_id: str, return_to: str = "/") -> str:
    """Return the authorization server's URL, for the person's browser to open.

    `app` is that of an `Entry` or an `AgentTool`. `session_id` is any text that only this browser's session has,
    such as the hash of its cookie. `return_to` comes back from `finish_connect`.
    """
    core.calls.rate.spend(caller.user.id, time.time())
    session = await core.calls.upstreams.session(caller, app)
    account = await _account(core, caller, app)
    challenge = session.challenge
    try:
        await session.list_tools(insist=True)
    except NeedsConnection as needed:
        challenge = needed.challenge
    with _in_words():
        return (await account.auth.start_authorization(challenge, session_id=session_id, data={"to": return_to})).url


async def finish_connect(core: Core, user_id: str, app: str, session_id: str, callback_url: str) -> str:
    """Keep the tokens, and resume the person's turns that wait for them. Returns `return_to`.

    `user_id` is whoever is signed in. `callback_url` is the public URL that the browser came back to, query included,
    and `app` is from its path.
    """
    upstream = await core.database.read(find_upstream, app)
    caller = await caller_in(core.access, upstream.site_id if upstream else "", user_id)
    return await finish_for(core, caller, app, session_id, callback_url)


async def finish_for(core: Core, caller: Caller, app: str, session_id: str, callback_url: str) -> str:
    """Finish connecting where the site is known, as it is for an installed app."""
    account = await _account(core, caller, app)
    with _in_words():
        finished = await account.oauth.finish_authorization(callback_url, user_id=caller.user.id, session_id=session_id)
    await core.database.write(_note, caller, "connect", app)
    await core.database.write(transcript.resume_connected, app, caller.user.id)
    return str(finished.data["to"])


async def disconnect(core: Core, caller: Caller, app: str) -> None:
    """Forget the person's tokens, and revoke them where the server can."""
    if account := await core.calls.upstreams.account(caller, app):
        with _in_words():
            await account.auth.delete_tokens()
        await core.database.write(_note, caller, "disconnect", app)


async def is_connected(core: Core, caller: Caller, app: str) -> bool:
    account = await core.calls.upstreams.account(caller, app)
    return bool(account and await account.auth.get_tokens())


async def _account(core: Core, caller: Caller, app: str) -> "Account":
    if account := await core.calls.upstreams.account(caller, app):
        return account
    raise Refused("This server is not one that you can connect an account at.")


def _note(connection: Connection, caller: Caller, event: str, app: str) -> None:
    audit.append(connection, audit.Record(time.time(), caller.site.id, caller.user.email, caller.door, event, app))
    announce(connection, RELIST)


@contextlib.contextmanager
def _in_words() -> Iterator[None]:
    from mcp.client.oauth import OAuthError

    try:
        yield
    except OAuthError as error:
        raise Refused(f"The account was not connected. {error}.") from None
