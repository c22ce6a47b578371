"""Connects a person's account at a remote server that is behind OAuth."""

import contextlib
import time
from collections.abc import Iterator

from sqlalchemy import Connection

from toolpane.access import Caller
from toolpane.agents import transcript
from toolpane.agents.directory import caller_in
from toolpane.core import Core
from toolpane.errors import Refused
from toolpane.store import audit
from toolpane.store.database.signals import announce
from toolpane.upstream.installations import RELIST
from toolpane.upstream.model import NeedsConnection, find_upstream


async def begin_connect(core: Core, caller: Caller, app: str, session_id: str, return_to: str = "/") -> str:
    """Return the authorization server's URL, for the person's browser to open.

    `app` is that of an `Entry` or an `AgentTool`. `session_id` is any text that only this browser's session has,
    such as the hash of its cookie. `return_to` comes back from `finish_connect`.
    """
    core.calls.rate.spend(caller.user.id, time.time())
    link = await core.calls.upstreams.link(caller, app)
    if link.auth is None:
        raise Refused("This server is not one that you can connect an account at.")
    challenge = None
    try:
        await link.list_tools()
    except NeedsConnection as needed:  # its challenge says where the metadata is, and which scopes to ask for
        challenge = getattr(needed.__cause__, "challenge", None)
    with _in_words():
        return (await link.auth.start_authorization(challenge, session_id=session_id, data={"to": return_to})).url


async def finish_connect(core: Core, user_id: str, app: str, session_id: str, callback_url: str) -> str:
    """Keep the tokens, and resume the person's turns that wait for them. Returns `return_to`.

    `user_id` is whoever is signed in. `callback_url` is the public URL that the browser came back to, query included,
    and `app` is from its path.
    """
    upstream = await core.database.read(find_upstream, app)
    caller = await caller_in(core.access, upstream.site_id if upstream else "", user_id)
    link = await core.calls.upstreams.link(caller, app)
    with _in_words():
        finished = await link.oauth.finish_authorization(callback_url, user_id=caller.user.id, session_id=session_id)
    await core.database.write(_note, caller, "connect", app)
    await core.database.write(transcript.resume_connected, app, caller.user.id)
    return str(finished.data["to"])


async def disconnect(core: Core, caller: Caller, app: str) -> None:
    """Forget the person's tokens, and revoke them where the server can."""
    link = await core.calls.upstreams.link(caller, app)
    if link.auth:
        with _in_words():
            await link.auth.delete_tokens()
        await core.database.write(_note, caller, "disconnect", app)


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
