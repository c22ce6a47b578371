"""Lets a conversation go on while a second person has yet to decide, and brings the outcome back into it."""

import time

from msgspec.structs import replace
from sqlalchemy import Connection

from toolpane.agents import transcript
from toolpane.agents.transcript import Stored
from toolpane.store import asks
from toolpane.store.encryption.vault import Vault


def first_decided(connection: Connection, deferred: dict[str, int] | None) -> str | None:
    """Find a deferred ask that no longer waits for a second person, or for what their answer set off.

    The locks make an ask's end, which schedules the turn, come before this look or after its transaction.
    """
    for ask_id in deferred or ():
        chain = asks.chain_from(connection, ask_id)
        last = asks.lock(connection, chain[-1].id) if chain else None
        if not (last and (last.status == "running" or (last.is_open and last.needs_second_person))):
            return ask_id
    return None


def resume(connection: Connection, vault: Vault, stored: Stored) -> Stored | None:
    """Set a locked, idle conversation running again if a deferred ask has been decided.

    A new entry takes the ask up, so that the person and the model get its outcome after all that was said meanwhile.
    """
    if (ask_id := first_decided(connection, stored.deferred)) is None:
        return None
    deferred = dict(stored.deferred or {})
    number = deferred.pop(ask_id)
    [call] = transcript.entries_between(connection, vault, stored.id, number, number)
    turn = replace(stored.turn, uses_model=bool(call.entry.call_id), steps=0, tokens=0, replaces=())
    call.entry = replace(call.entry, number=stored.length, at=time.time(), status="waiting", text="", is_sequel=True)
    changes = {"turn": turn, "deferred": deferred, "stopped": False, "status": "running"}
    return transcript.write(connection, vault, stored, [call], **changes)
