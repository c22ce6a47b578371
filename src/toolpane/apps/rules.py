"""Checks an approval rule against its tool, and puts it into plain words. Apps and sites share both."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from toolpane.approval import Approval, Approver, answerer_fault, duration_in_words, seconds_in
from toolpane.apps.conditions import condition_in_words, expression
from toolpane.apps.parameters import parameters_of
from toolpane.apps.subschemas import Schema, with_parts
from toolpane.problems import did_you_mean
from toolpane.surfaces.rules import is_secret

MAX_COUNT = 20

_USER_FIELDS = ("id", "email", "role", "groups")
_DURATION = "must be a duration such as `30m`, `4h` or `3d`, of at most a year"


def rule_faults(
    rule: Approval, schema: Schema, functions: Collection[str], parameters: Collection[str] = ()
) -> Iterator[tuple[str, str]]:
    """Yield each key that is wrong, with a message.

    `schema` is the tool's listed input, `functions` are the app's by name, and `parameters` are a Python tool's.
    """
    arguments = schema["properties"]
    faults = {
        "by": filter(None, [answerer_fault(rule.by)]),
        "when": _when_faults(rule.when, arguments, parameters),
        "count": _count_faults(rule),
        "edit": _edit_faults(rule.edit, arguments),
        "edit_when": _edit_when_faults(rule, arguments),
        "preview": _preview_faults(rule.preview, functions, parameters),
        "expires": _duration_faults(rule.expires),
        "remind": _duration_faults(rule.remind, rule.expires),
        "escalate": _escalate_faults(rule),
        "standing": _duration_faults(rule.standing),
        "passkey": [] if isinstance(rule.passkey, bool) else ["must be `true` or `false`"],
    }
    return ((key, f"`{key}` {fault}") for key, found in faults.items() for fault in found)


def editable(rule: Approval, schema: Schema) -> tuple[str, ...]:
    """List the names under a rule's `edit` that a tool has, and that hold no secret."""
    return tuple(name for name in rule.edit if not any(_edit_faults((name,), schema["properties"])))


def demand_in_words(rule: Approval) -> str:
    """Say who must approve, and when."""
    who = Approver.parse(rule.by).in_words(rule.count)
    when = "every call" if rule.when is None else f"when {condition_in_words(rule.when)}"
    return f"{who[0].upper()}{who[1:]} must approve {when}."


def rule_in_words(rule: Approval) -> str:
    """Say all that a rule does."""
    limit = f", as long as {condition_in_words(rule.edit_when)}" if rule.edit_when else ""
    escalate = rule.escalate
    sentences = [
        demand_in_words(rule),
        rule.passkey and "Approving needs a passkey.",
        rule.edit and f"They may change {', '.join(rule.edit)}{limit}.",
        rule.preview and "They are shown a preview.",
        rule.remind and f"They are reminded every {_lasting(rule.remind).removeprefix('1 ')}.",
        escalate
        and f"After {_lasting(escalate['after'])}, {Approver.parse(escalate['to']).in_words()} may decide too.",
        rule.expires and f"The request expires after {_lasting(rule.expires)}.",
        rule.standing and f"They may let the caller go on without asking for up to {_lasting(rule.standing)}.",
    ]
    return " ".join(each for each in sentences if isinstance(each, str) and each)


def _lasting(duration: str) -> str:
    return duration_in_words(seconds_in(duration) or 0)


def _when_faults(when: Any, arguments: Collection[str], parameters: Collection[str]) -> Iterator[str]:
    if callable(when):
        if inspect.iscoroutinefunction(when):
            yield "cannot wait for anything; write a plain `def` or a `lambda`"
        yield from _function_faults(when, parameters)
    elif when is not None:
        yield from _cel_faults(when, {"args": arguments, "user": _USER_FIELDS})


def _edit_when_faults(rule: Approval, arguments: Collection[str]) -> Iterator[str]:
    if rule.edit_when is not None:
        if not rule.edit:
            yield "has no effect without `edit`"
        yield from _cel_faults(rule.edit_when, {"args": arguments, "asked": arguments})


def _cel_faults(source: Any, fields: Mapping[str, Collection[str]]) -> Iterator[str]:
    if not isinstance(source, str):
        yield "must be a CEL condition as text, such as `args.amount > 100`"
        return
    try:
        yield from expression(source).faults(fields)
    except ValueError as error:
        yield f"is not valid CEL: {error}"


def _function_faults(function: Callable[..., Any], known: Collection[str]) -> Iterator[str]:
    for name, each in parameters_of(function).items():
        if each.kind in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL):
            yield f"takes `{each}`, which cannot be passed by name"
        elif name not in (*known, "context") and each.default is each.empty and each.kind is not each.VAR_KEYWORD:
            yield f"takes `{name}`, which is not a parameter of the tool{did_you_mean(name, known)}"


def _count_faults(rule: Approval) -> Iterator[str]:
    if type(rule.count) is not int or not 1 <= rule.count <= MAX_COUNT:
        yield f"must be a whole number from 1 to {MAX_COUNT}"
    elif rule.count > 1 and rule.by == "caller":
        yield "must be 1, since the caller is one person"


def _edit_faults(names: Any, arguments: Mapping[str, Any]) -> Iterator[str]:
    if not isinstance(names, tuple) or not all(isinstance(name, str) for name in names):
        yield "must be a list of the names of arguments"
        return
    for name in names:
        if name not in arguments:
            yield f"names `{name}`, which is not an argument{did_you_mean(name, arguments)}"
        elif _has_secret(arguments[name]):
            yield f"names `{name}`, which holds a secret; an approver can neither see nor change one"


def _has_secret(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    parts: list[Any] = []
    with_parts(schema, parts.append)
    return is_secret(schema) or any(map(_has_secret, parts))


def _preview_faults(preview: Any, functions: Collection[str], parameters: Collection[str]) -> Iterator[str]:
    if callable(preview):
        yield from _function_faults(preview, parameters)
    elif preview is not None and not (isinstance(preview, str) and preview in functions):
        hint = did_you_mean(str(preview), functions)
        yield f"names `{preview}`, which is no function or automation of the app that runs without approval{hint}"


def _duration_faults(duration: Any, expires: Any = None) -> Iterator[str]:
    if duration is None:
        return
    if (seconds := seconds_in(duration)) is None:
        yield _DURATION
    elif (limit := seconds_in(expires)) and seconds >= limit:
        yield "must be shorter than `expires`, or it would never happen"


def _escalate_faults(rule: Approval) -> Iterator[str]:
    if (escalate := rule.escalate) is None:
        return
    if not isinstance(escalate, Mapping) or escalate.keys() != {"after", "to"}:
        yield "must have the keys `after` and `to`, and no other"
        return
    yield from (f"has an `after` that {fault}" for fault in _duration_faults(escalate["after"] or "", rule.expires))
    if answerer_fault(escalate["to"]) or escalate["to"] in ("caller", rule.by):
        yield "has a `to` that must be `admin` or `group:NAME`, and differ from `by`"
