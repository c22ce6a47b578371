"""Approval rules: who must agree before a call runs, and who may answer an ask."""

import re
from typing import Any, Literal

from msgspec import Struct

from toolpane.people import User
from toolpane.problems import did_you_mean

GROUP_NAME = re.compile(r"\w[\w .@-]{0,99}")


class Approver(Struct, frozen=True, omit_defaults=True):
    """Who decides. Apps and admins write it as `caller`, `admin` or `group:NAME`."""

    kind: Literal["caller", "admin", "group"]
    group: str = ""

    @classmethod
    def parse(cls, word: str) -> "Approver":
        """Read a word in which `answerer_fault` finds nothing wrong."""
        kind: Any
        kind, _, group = word.partition(":")
        return cls(kind, group)

    def __str__(self) -> str:
        return f"group:{self.group}" if self.group else self.kind

    def includes(self, user: User, caller_id: str) -> bool:
        """Whether the user may decide on a caller's call. As an admin or in a group, nobody decides their own."""
        return user.id == caller_id if self.kind == "caller" else user.id != caller_id and self in approvers_of(user)


CALLER, ADMIN = Approver("caller"), Approver("admin")


class Approval(Struct, frozen=True):
    """A rule that holds a call until someone approves it. Each rule that applies to a call is one stage of its ask."""

    by: Approver
    # `chat` is an agent's wish to confirm a call that changes data.
    set_by: Literal["app", "site", "chat"] = "app"

    @classmethod
    def declared(cls, word: str | None) -> "Approval | None":
        return cls(Approver.parse(word)) if word else None


def stages_of(*rules: Approval | None) -> tuple[Approval, ...]:
    """Put rules in the order in which they are decided. One that repeats an earlier rule's approver adds nothing."""
    first: dict[Approver, Approval] = {}
    return tuple(first.setdefault(rule.by, rule) for rule in rules if rule and rule.by not in first)


def approvers_of(user: User) -> list[Approver]:
    """List the approvers, besides `caller`, that this person counts as. An auditor decides nothing."""
    if user.role == "auditor":
        return []
    return [Approver("group", group) for group in user.groups] + ([ADMIN] if user.role == "admin" else [])


def answerer_fault(value: Any) -> str | None:
    """Say what is wrong with the value of an `approval` or an `answered_by`, if anything is."""
    kind, _, group = str(value).partition(":")
    if value in ("caller", "admin") or (kind == "group" and GROUP_NAME.fullmatch(group)):
        return None
    return "must be `caller`, `admin` or `group:NAME`" + did_you_mean(str(value), ["caller", "admin"])
