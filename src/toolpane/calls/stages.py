"""Works out which approval rules hold for a call's values, and so which stages it must pass."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from typing import Any, cast

from msgspec.structs import replace

from toolpane.access import Caller, Installation
from toolpane.approval import Approval, Approver, Escalation, SetBy, Stage, seconds_in, with_site_stages
from toolpane.apps.arguments import Values
from toolpane.apps.conditions import expression, for_cel
from toolpane.apps.context import Backing, Context
from toolpane.apps.parameters import call_by_name
from toolpane.apps.rules import demand_in_words, rule_in_words
from toolpane.people import Visitor

log = logging.getLogger("toolpane")

_UNSURE = " This condition could not be checked for these values, so the rule applies."


class Screening:
    """One call's values before the rules of its app and its site."""

    __slots__ = ("caller", "installation", "previews", "values")

    def __init__(self, caller: Caller, installation: Installation, values: Values) -> None:
        self.caller, self.installation, self.values = caller, installation, values
        # Those of the rules that have been found to hold, each with whether the caller decides under such a rule.
        self.previews: dict[str | Callable[..., Any], bool] = {}

    def stages(self) -> tuple[Stage, ...]:
        """List a stage for each rule that holds: the app's first, and then the site's."""
        own, site = self._stages(self.values.tool.approval, "app"), self.site_stages()
        return with_site_stages(own, site) if own or site else ()

    def site_stages(self) -> list[Stage]:
        rules = self.installation.approvals.get(self.values.tool.name)
        return self._stages(rules, "site") if rules else []

    def _stages(self, rules: Sequence[Approval], set_by: SetBy) -> list[Stage]:
        stages = []
        for number, rule in enumerate(rules):
            if (holds := rule.when is None or self._holds(rule.when)) is False:
                continue
            stage = _stage(rule, number, set_by)
            if holds is None:
                stage = replace(stage, why=stage.why + _UNSURE, is_unsure=True, standing=None)
            stages.append(replace(stage, standing=None) if isinstance(self.caller.user, Visitor) else stage)
            if rule.preview:
                self.previews[rule.preview] = self.previews.get(rule.preview) or rule.by == "caller"
        return stages

    def _holds(self, condition: str | Callable[..., Any]) -> bool | None:
        """Evaluate a condition. Returns None if that fails."""
        # Outside the `try`: arguments that a validator refuses are the caller's mistake.
        payload = self.values.settled()
        try:
            if not isinstance(condition, str):
                if (verdict := call_by_name(condition, payload, self._context)) is None:
                    raise TypeError("a condition must return a value")  # a forgotten `return` would pass every call
                return bool(verdict)
            compiled = expression(condition)
            variables = {"args": for_cel(self.values.plain(compiled.arguments))}
            if compiled.reads_user:
                variables["user"] = self.caller.user.as_json()
            return compiled.holds(variables)
        except Exception as error:  # a condition is an author's or an admin's own code
            # Its message may quote a secret.
            where = self.installation.app.name, self.values.tool.name
            log.warning("%s/%s: a rule's condition raised %s, so the rule applies", *where, type(error).__name__)
            return None

    def _context(self) -> Context:
        """Make a context that says who calls, and reaches nothing: a condition cannot wait."""
        return Context(self.caller.user, self.caller.site, self.installation.app.name, cast(Backing, None))


def _stage(rule: Approval, number: int, set_by: SetBy) -> Stage:
    escalate = rule.escalate
    return Stage(
        Approver.parse(rule.by),
        set_by,
        why=demand_in_words(rule),
        rule_id=hashlib.sha256(f"{set_by} {number} {rule_in_words(rule)}".encode()).hexdigest()[:16],
        count=rule.count,
        edit=tuple(rule.edit),
        edit_when=(rule.edit_when,) if rule.edit_when else (),
        expires=seconds_in(rule.expires),
        remind=seconds_in(rule.remind),
        escalate=Escalation(seconds_in(escalate["after"]) or 0, Approver.parse(escalate["to"])) if escalate else None,
        standing=seconds_in(rule.standing),
        passkey=rule.passkey,
    )
