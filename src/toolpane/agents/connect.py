"""Connects a person's account at a remote server that is behind OAuth."""

import contextlib
import time
from collections.abc import Iterator

from sqlalchemy import Connection, select

from toolpane.access import Caller
from toolpane.agents import transcript, turns
from toolpane.agents.directory import caller_in
from toolpane.agents.remotes import RELIST, NeedsConnection, find_remote, link_to
from toolpane.calls.core import Core
from toolpane.errors import Refused
from toolpane.store import audit
from toolpane.store.database.signals import announce
from toolpane.store.tables import agents


async def begin_connect(core: Core, caller: Caller, app: str, session_id: str, return_to: str = "/") -> str:
    """The authorization server's URL, for the person's browser to open.

    `app` is that of an `Entry` or an `AgentTool`. `session_id` is any text that only this browser's session has,
    such as the hash of its cookie. `return_to` comes back from `finish_connect`.
    """
    core.rate.spend(caller.user.id, time.time())
    link = await link_to(core, (await find_remote(core, caller, app))[1])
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
    query = select(agents.c.site_id).where(agents.c.id == app.rpartition(":")[2].replace("\0", ""))
    caller = await caller_in(core, await core.database.read(lambda c: c.scalar(query)) or "", user_id)
    link = await link_to(core, (await find_remote(core, caller, app))[1])
    with _in_words():
        finished = await link.oauth.finish_authorization(callback_url, user_id=caller.user.id, session_id=session_id)
    await core.database.write(_note, caller, "connect", app)
    for conversation_id in await core.database.read(transcript.waiting_for, app, caller.user.id):
        await turns.resume(core, conversation_id, app)
    return str(finished.data["to"])


async def disconnect(core: Core, caller: Caller, app: str) -> None:
    """Forget the person's tokens, and revoke them where the server can."""
    link = await link_to(core, (await find_remote(core, caller, app))[1])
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
