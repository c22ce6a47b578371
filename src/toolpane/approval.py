"""Approval rules: who must agree before a call runs, and who may answer an ask."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from toolpane.people import User
from toolpane.problems import did_you_mean

GROUP_NAME = re.compile(r"\w[\w .@-]{0,99}")

_UNITS = {"w": ("week", 604_800), "d": ("day", 86_400), "h": ("hour", 3600), "m": ("minute", 60), "s": ("second", 1)}
_DURATION = re.compile(r"([0-9]{1,8})([wdhms])")
_YEAR = 366 * 86_400

# `chat` is an agent's wish to confirm a call that changes data.
SetBy = Literal["app", "site", "chat"]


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

    def in_words(self, count: int = 1) -> str:
        if self.kind == "caller":
            return "the caller"
        if self.group:
            return f"{count} members of {self.group}" if count > 1 else f"a member of {self.group}"
        return f"{count} site admins" if count > 1 else "a site admin"

    def includes(self, user: User, caller_id: str) -> bool:
        """Whether the user may decide on a caller's call. As an admin or in a group, nobody decides their own."""
        return user.id == caller_id if self.kind == "caller" else user.id != caller_id and self in approvers_of(user)


CALLER, ADMIN = Approver("caller"), Approver("admin")


class Approval(Struct, frozen=True, omit_defaults=True):
    """A rule that holds a call until someone approves it. Each rule that holds for a call is one stage of its ask.

    Args:
        by: Who decides: `caller`, `admin` or `group:NAME`. With `admin` or a group, never the caller.
        when: CEL over `args` and `user`, or a function of any of the tool's parameters. By default, always.
        count: How many different people must approve.
        edit: The arguments that an approver may change.
        edit_when: CEL over `args` and `asked` that an edit must satisfy.
        preview: A function of any of the tool's parameters. Only those who decide or audit see what it returns.
        expires: How long the stage waits, such as `30m`, `4h` or `3d`.
        remind: How often those who must decide are reminded.
        escalate: `{"after": "4h", "to": "admin"}` lets others decide as well, after a time.
        standing: The longest time for which an approver may let this caller use this tool without asking again.
        passkey: Whether approving needs a passkey.
    """

    by: str
    when: str | Callable[..., Any] | None = None
    count: int = 1
    edit: Sequence[str] = ()
    edit_when: str | None = None
    preview: str | Callable[..., Any] | None = None
    expires: str | None = None
    remind: str | None = None
    escalate: Mapping[str, str] | None = None
    standing: str | None = None
    passkey: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.edit, str | list):
            force_setattr(self, "edit", (self.edit,) if isinstance(self.edit, str) else tuple(self.edit))


# The ways to write `approval`: a word, a rule, or a list of either.
Declared = str | Approval | Sequence[str | Approval] | None


def rules_of(declared: Declared) -> tuple[Approval, ...]:
    """List the rules of an `approval`, unchecked."""
    listed: Sequence[Any] = declared if isinstance(declared, list | tuple) else [] if declared is None else [declared]
    return tuple(each if isinstance(each, Approval) else Approval(each) for each in listed)


class Escalation(Struct, frozen=True):
    after: int
    to: Approver


class Stage(Struct, frozen=True, omit_defaults=True):
    """A rule that holds for one call, as its ask stores it. Times are in seconds."""

    by: Approver
    set_by: SetBy = "app"
    # Why the call is held, in plain words.
    why: str = ""
    # Whether the rule applies only because its condition failed.
    is_unsure: bool = False
    # Tells the rule from the tool's others, and changes when it does. A standing approval is for one of these.
    rule_id: str = ""
    count: int = 1
    edit: tuple[str, ...] = ()
    # An edit must satisfy all of them.
    edit_when: tuple[str, ...] = ()
    expires: int | None = None
    remind: int | None = None
    escalate: Escalation | None = None
    standing: int | None = None
    passkey: bool = False
    # The stage as it was before a site's rule merged into it.
    unmerged: "Stage | None" = None

    @property
    def times(self) -> tuple[object, ...]:
        """All that is counted from when the stage is reached."""
        return self.expires, self.remind, self.escalate

    def merged(self, other: "Stage") -> "Stage":
        """Join two stages of the same approvers, with the stricter of each key."""
        ours, theirs = self.escalate, other.escalate
        return replace(
            self,
            why=self.why if self.why == other.why else f"{self.why} {other.why}".strip(),
            is_unsure=self.is_unsure or other.is_unsure,
            rule_id=self.rule_id + other.rule_id,
            count=max(self.count, other.count),
            edit=tuple(name for name in self.edit if name in other.edit),
            edit_when=self.edit_when + other.edit_when,
            expires=min(filter(None, (self.expires, other.expires)), default=None),
            remind=min(filter(None, (self.remind, other.remind)), default=None),
            # These two let more through, so they need the consent of both rules.
            escalate=(ours if ours.after > theirs.after else theirs)
            if ours and theirs and ours.to == theirs.to
            else None,
            standing=min(self.standing, other.standing) if self.standing and other.standing else None,
            passkey=self.passkey or other.passkey,
        )


def with_site_stages(stages: Iterable[Stage], site: Iterable[Stage], passed: Sequence[int] = ()) -> tuple[Stage, ...]:
    """Give a call's stages under the site's rules that hold now, in place of any that held before.

    Each of the site's merges into one stage of the same approvers, or else comes last. `passed` has the number of
    approvals of each stage that has been reached. These stay in their places even if their rule has gone.
    """
    waiting, result = _caller_once(site), []
    for index, stage in enumerate(_caller_once(stages)):
        if same := next((each for each in waiting if each.by == stage.by), None):
            waiting.remove(same)
        if stage.set_by != "site":
            own = stage.unmerged or stage
            result.append(replace(own.merged(same), unmerged=own) if same else own)
        elif same:
            result.append(same)
        elif index < len(passed):
            result.append(replace(stage, count=max(1, passed[index]), standing=None))
    return (*result, *waiting)


def _caller_once(stages: Iterable[Stage]) -> list[Stage]:
    """Merge the caller's own stages into the first of them, since nobody approves a call twice."""
    result: list[Stage] = []
    for stage in stages:
        if stage.by == CALLER and CALLER in (approvers := [each.by for each in result]):
            result[approvers.index(CALLER)] = result[approvers.index(CALLER)].merged(stage)
        else:
            result.append(stage)
    return result


def seconds_in(duration: Any) -> int | None:
    """Read a duration such as `30m`. Returns None for anything else, and for one over a year."""
    found = _DURATION.fullmatch(duration) if isinstance(duration, str) else None
    seconds = int(found[1]) * _UNITS[found[2]][1] if found else 0
    return seconds if 0 < seconds <= _YEAR else None


def duration_in_words(seconds: int) -> str:
    name, size = next(unit for unit in _UNITS.values() if seconds % unit[1] == 0)
    return f"{seconds // size} {name}{'s' * (seconds != size)}"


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
