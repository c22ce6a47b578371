"""What can be told of an ask, in words that hold nothing of its arguments or its surface."""

from typing import Literal, get_args

from toolpane.store.asks import Ask

Event = Literal["ask.opened", "ask.reminder", "ask.closed"]
EVENTS: tuple[Event, ...] = get_args(Event)

_ENDINGS = {
    "approved": "It was approved, and has run",
    "rejected": "It was rejected",
    "answered": "It was answered",
    "expired": "Nobody answered in time",
    "cancelled": "It was cancelled",
    "failed": "It was answered, and then failed",
    "interrupted": "It was answered, and its run was interrupted",
}


def outcome_of(ask: Ask) -> str:
    """Name how an ask ended."""
    if ask.status == "answered" and ask.is_approval:
        return "approved" if ask.runs else "rejected"
    return ask.status


def in_words(ask: Ask, event: Event) -> str:
    called = f"{ask.caller_email} called {ask.tool} in {ask.app}"
    if event == "ask.closed":
        return f"{called}. {_ENDINGS[outcome_of(ask)]}"
    waits, kind = "still waits" if event == "ask.reminder" else "waits", "approval" if ask.is_approval else "answer"
    return f"{called}. It {waits} for the {kind} of {ask.answerer_in_words}"
