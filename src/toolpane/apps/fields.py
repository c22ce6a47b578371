"""Typed reads from a YAML mapping. A value of the wrong kind is reported, and read as missing."""

from collections.abc import Collection, Iterator
from typing import Any

from toolpane.approval import Approval, answerer_fault
from toolpane.apps.model import HOST
from toolpane.apps.rules import rule_faults
from toolpane.apps.subschemas import Schema
from toolpane.documents import Mapping, Sequence, plain
from toolpane.problems import Place, Report, did_you_mean


class Fields:
    def __init__(self, source: Mapping, report: Report) -> None:
        self.source = source
        self.report = report
        self.place = source.place
        self.at = source.at

    def text(self, key: str, *, required: bool = False) -> str | None:
        value = self._read(key, str | int | float, "text", required)
        if isinstance(value, bool):
            return str(value).lower()
        return None if value is None else str(value)

    def flag(self, key: str) -> bool | None:
        value: bool | None = self._read(key, bool, "`true` or `false`", False)
        return value

    def section(self, key: str, *, required: bool = False) -> "Fields":
        """The mapping under the key. It is empty if there is none."""
        found = self._read(key, Mapping, "a mapping of `key: value` lines", required)
        return Fields(Mapping(self.at(key)) if found is None else found, self.report)

    def sequence(self, key: str, *, required: bool = False) -> Sequence:
        found: Sequence | None = self._read(key, Sequence, "a list of `- ` lines", required)
        return Sequence(self.at(key)) if found is None else found

    def sections(self, key: str, *, required: bool = False) -> Iterator["Fields"]:
        """Each mapping in the list under the key."""
        items = self.sequence(key, required=required)
        for item, place in zip(items, items.places, strict=True):
            if isinstance(item, Mapping):
                yield Fields(item, self.report)
            else:
                self.report.error(place, f"each entry of `{key}` must be a mapping of `key: value` lines")

    def approval(self, schema: Schema, functions: Collection[str] = ()) -> tuple[Approval, ...]:
        """The rules under `approval`: a word, a rule, or a list of either.

        `schema` is the tool's listed input, and `functions` are those that a `preview` may name.
        """
        if "approval" not in self.source:
            return ()
        value = self.source["approval"]
        is_list = isinstance(value, Sequence) and bool(value)
        entries = zip(value, value.places, strict=True) if is_list else [(value, self.at("approval"))]
        return tuple(filter(None, [self._rule(each, place, schema, functions) for each, place in entries]))

    def _rule(self, value: Any, place: Place, schema: Schema, functions: Collection[str]) -> Approval | None:
        if not isinstance(value, Mapping):
            if fault := answerer_fault(value):
                self.report.error(place, f"`approval` {fault}")
            return None if fault else Approval(value)
        known = Approval.__struct_fields__
        for key in value.keys() - known:
            fix = did_you_mean(key, known) or f"; it has {', '.join(known)}"
            self.report.error(value.at(key), f"`{key}` is not a key of an approval rule{fix}")
        if "by" not in value:
            self.report.error(place, "an approval rule needs `by`: `caller`, `admin` or `group:NAME`")
            return None
        rule = Approval(**{key: plain(value[key]) for key in known if key in value})
        for key, message in (faults := list(rule_faults(rule, schema, functions))):
            self.report.error(value.at(key), message)
        return None if faults else rule

    def refuse_approval(self, home: str) -> None:
        """Report an `approval` in the wrong place. Unlike other unknown keys, it would leave a tool unguarded."""
        if "approval" in self.source:
            self.report.error(self.at("approval"), f"`approval` has no effect here; move it to {home}")

    def hosts(self, key: str) -> tuple[str, ...]:
        items = self.sequence(key)
        for item, place in zip(items, items.places, strict=True):
            if not HOST.fullmatch(str(item)):
                self.report.error(place, f"`{item}` is not a host; write `example.com` or `*.example.com`")
        return tuple(str(item).lower() for item in items)

    def warn_over(self, key: str, size: int, limit: int, unit: str) -> None:
        """Warn of a value over one of Atlassian's limits, which matter to an author who also deploys there."""
        if size > limit:
            self.report.warning(self.at(key), f"`{key}` has {size} {unit}; Atlassian accepts at most {limit}")

    def _read(self, key: str, kind: Any, expected: str, required: bool) -> Any:
        value = self.source.get(key)
        if isinstance(value, kind):
            return value
        if value is not None:
            self.report.error(self.at(key), f"`{key}` must be {expected}")
        elif required:
            typo = next((each for each in self.source if each != key and did_you_mean(each, [key])), None)
            self.report.error(self.at(key), f"`{key}` is missing" + (f"; is `{typo}` a typo?" if typo else ""))
        return None
