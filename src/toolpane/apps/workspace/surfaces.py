"""The mistakes of the surfaces that a workspace's files spell out, each at its line."""

from collections.abc import Iterator
from typing import Any

from toolpane.automations.templates import has_holes
from toolpane.documents import Mapping, Sequence, plain
from toolpane.problems import Place, Report, did_you_mean
from toolpane.surfaces import flaws


def check_surfaces(document: Mapping, slugs: list[str], report: Report) -> None:
    for surface in _surfaces(document):
        for flaw in flaws(plain(surface), unknown=_is_template):
            report.warning(_place_of(surface, flaw.path), flaw.message)
        name = surface.get("on_action")
        if isinstance(name, str) and not has_holes(name) and name not in slugs:
            report.error(surface.at("on_action"), f"no automation `{name}`{did_you_mean(name, slugs)}")


def _is_template(value: Any) -> bool:
    return isinstance(value, str) and has_holes(value)


def _place_of(value: Any, path: tuple[str | int, ...]) -> Place:
    place: Place = value.place
    for step in path:
        try:
            place, value = value.at(step), value[step]
        except (AttributeError, LookupError, TypeError):
            break  # The flaw is that something is not there.
    return place


def _surfaces(value: Any) -> Iterator[Mapping]:
    if isinstance(value, Mapping):
        is_set = str(value.get("name")).endswith("__surface") and value.get("type") != "merge"
        if isinstance(surface := value.get("value" if is_set else "__surface"), Mapping):
            yield surface
    if isinstance(value, Mapping | Sequence):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _surfaces(item)
