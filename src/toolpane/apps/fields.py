"""Typed reads from a YAML mapping. A value of the wrong kind is reported, and read as missing."""

from collections.abc import Iterator
from typing import Any

from toolpane.approval import answerer_fault
from toolpane.apps.model import HOST
from toolpane.documents import Mapping, Sequence
from toolpane.problems import Report, did_you_mean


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

    def approval(self) -> str | None:
        value = self.source.get("approval")
        if fault := "approval" in self.source and answerer_fault(value):
            self.report.error(self.at("approval"), f"`approval` {fault}")
        return value if isinstance(value, str) else None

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
