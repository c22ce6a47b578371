"""The approval rules on an app's page: reading the forms that add, remove and try them."""

from collections.abc import Mapping

from msgspec import Struct

from toolpane import jsontext
from toolpane.approval import Approval
from toolpane.apps.rules import rule_in_words
from toolpane.errors import Refused
from toolpane.installs.installations import switchable
from toolpane.installs.switches import Served

_TEXTS = ("when", "edit_when", "preview", "expires", "remind", "standing")


class Row(Struct, frozen=True):
    tool: str
    words: str
    # The rule as JSON, by which a form names it. The app's own have none, since a site cannot remove them.
    key: str | None


def rows_of(served: Served, site: Mapping[str, tuple[Approval, ...]]) -> list[Row]:
    """List each tool's rules in the order in which they are decided."""
    rows = []
    for name, tool in switchable(served.app).items():
        rows += [Row(name, rule_in_words(rule), None) for rule in tool.approval]
        rows += [Row(name, rule_in_words(rule), jsontext.dumps(rule)) for rule in site.get(name, ())]
    return rows


def rule_from(fields: Mapping[str, str]) -> Approval:
    """Read the form that adds a rule. What is wrong with the rule is found when it is set."""
    count, after, to = fields["count"].strip() or "1", fields["escalate_after"].strip(), fields["escalate_to"]
    if not (count.isdecimal() and len(count) < 5):
        raise Refused("The number of people must be a whole number.")
    return Approval(
        fields["by"],
        count=int(count),
        edit=fields["edit"].replace(",", " ").split(),
        escalate={"after": after, "to": to} if after or to else None,
        passkey=bool(fields["passkey"]),
        **{key: fields[key].strip() or None for key in _TEXTS},
    )
