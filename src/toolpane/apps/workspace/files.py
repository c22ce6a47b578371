"""Reads and checks a workspace's `automations/` and `imports/`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from toolpane.apps.fields import Fields
from toolpane.apps.javascript import NoNode, find_node
from toolpane.automations.host import JAVASCRIPT, Function
from toolpane.automations.language.parser import has_holes, parse_path
from toolpane.automations.language.syntax import Automation
from toolpane.automations.language.values import descendants
from toolpane.automations.reader import Reader, read_function
from toolpane.automations.runtime.secrets import secret_settings
from toolpane.automations.schemas import read_inputs, secret_inputs
from toolpane.documents import Mapping, plain, read_mapping
from toolpane.problems import Place, Report, did_you_mean
from toolpane.surfaces import flaws

APPROVAL_HOME = "the tool's entry in `config.value.mcpTools`, beside its `name`"
YAML = (".yml", ".yaml")

_CUSTOM_CODE = "Custom Code"
_AUTOMATION_KEYS = [
    *("slug", "name", "description", "when", "do", "output", "arguments", "schemas"),
    *("validateArguments", "private", "disabled", "labels"),
]
_NATIVE_EVENTS = ("workspaces.", "runtime.", "apps.")


def read_automations(folder: Path, index: Fields, config: dict[str, Any]) -> tuple[list[str], dict[str, Automation]]:
    """Return every slug, and the automations that could be read.

    A file that cannot be read has had its error. Its likely slug is kept, to spare more of them.
    """
    documents = _read_documents(folder, index.report)
    slugs = list(documents)
    reader = Reader(index.report, slugs, secret_settings(config), _read_code(folder, index))
    for fields in filter(None, documents.values()):
        _check_surfaces(fields.source, slugs, index.report)
    return slugs, {slug: _automation(slug, each, reader) for slug, each in documents.items() if each}


def warn_of_typos(fields: Fields, known: list[str]) -> None:
    """Warn of each key that nearly spells an absent one. Other keys pass, as exports hold many that mean nothing."""
    for key in fields.source.keys() - known:
        if hint := did_you_mean(key, known - fields.source.keys()):
            fields.report.warning(fields.at(key), f"`{key}` is ignored{hint}")


def _read_documents(folder: Path, report: Report) -> dict[str, Fields | None]:
    documents: dict[str, Fields | None] = {}
    for path in sorted((folder / "automations").rglob("*")):
        file = path.relative_to(folder)
        if path.suffix.lower() not in YAML or path.is_dir() or any(part[0] == "." for part in file.parts):
            continue
        document = read_mapping(folder, file.as_posix(), report)
        fields = None if document is None else Fields(document, report)
        slug = (fields and fields.text("slug")) or path.stem
        if not (first := documents.get(slug)):
            documents[slug] = fields
        elif fields:
            report.error(fields.at("slug"), f"the slug `{slug}` is already that of {first.at('slug')}")
    return documents


def _automation(slug: str, fields: Fields, reader: Reader) -> Automation:
    source, when = fields.source, fields.section("when")
    for each in (fields, when):
        each.refuse_approval(APPROVAL_HOME)
    warn_of_typos(fields, _AUTOMATION_KEYS)
    warn_of_typos(when, ["endpoint", "events", "schedules"])
    if when.source.get("schedules"):
        fields.report.warning(when.at("schedules"), "`schedules` are not supported, so they start nothing")
    endpoint = when.source.get("endpoint")
    path = slug if endpoint is True else when.text("endpoint") if endpoint else None
    return Automation(
        slug=slug,
        place=fields.at("slug"),
        body=reader.body(source, "do"),
        output=reader.value(source["output"], fields.at("output")) if "output" in source else parse_path("output"),
        output_place=fields.at("output"),
        endpoint=path and path.strip("/"),
        events=_events(when),
        secret_inputs=secret_inputs(source),
        disabled=bool(fields.flag("disabled")),
        validate=read_inputs(source, fields.report) if fields.flag("validateArguments") else None,
    )


def _events(when: Fields) -> tuple[str, ...]:
    names = when.sequence("events")
    for name, place in zip(names, names.places, strict=True):
        if str(name).startswith(_NATIVE_EVENTS):
            when.report.warning(place, f"native events are not supported, so only an `emit` sends `{name}`")
    return tuple(dict.fromkeys(map(str, names)))


def _read_code(folder: Path, index: Fields) -> dict[str, dict[str, Function]]:
    """Return the functions of each import of Custom Code, by the import's slug. Inline code needs no import."""
    code: dict[str, dict[str, Function]] = {_CUSTOM_CODE: {}}
    for slug, fields in _imports(folder, index):
        if (fields.text("appSlug") or slug) == _CUSTOM_CODE:
            functions = fields.section("config").section("functions")
            code[slug] = {name: _function(name, functions.section(name)) for name in functions.source}
    return code


def _imports(folder: Path, index: Fields) -> Iterator[tuple[str, Fields]]:
    if isinstance(index.source.get("imports"), Mapping):
        listed = index.section("imports")
        yield from ((slug, listed.section(slug)) for slug in listed.source)
    for path in sorted((folder / "imports").glob("[!.]*")):
        if path.suffix.lower() in YAML and (document := read_mapping(folder, f"imports/{path.name}", index.report)):
            fields = Fields(document, index.report)
            yield fields.text("slug") or path.stem, fields


def _function(name: str, fields: Fields) -> Function:
    declared = plain(fields.section("parameters").source)
    defaults = {key: each.get("default") if isinstance(each, dict) else None for key, each in declared.items()}
    function = Function(
        name, fields.at("code"), fields.text("language") or "nodejs", fields.text("code") or "", defaults
    )
    try:
        if function.language in JAVASCRIPT:
            find_node()
    except NoNode as error:
        fields.report.warning(function.place, f"{error}; until then, a call that gets to `{name}` fails")
    return read_function(function, fields.report)


def _check_surfaces(document: Mapping, slugs: list[str], report: Report) -> None:
    """Report the mistakes of the surfaces that a file spells out, each at its line."""
    for surface in _surfaces(document):
        for flaw in flaws(plain(surface), unknown=lambda value: isinstance(value, str) and has_holes(value)):
            report.warning(_place_of(surface, flaw.path), flaw.message)
        name = surface.get("on_action")
        if isinstance(name, str) and not has_holes(name) and name not in slugs:
            report.error(surface.at("on_action"), f"no automation `{name}`{did_you_mean(name, slugs)}")


def _place_of(value: Any, path: tuple[str | int, ...]) -> Place:
    place: Place = value.place
    for step in path:
        try:
            place, value = value.at(step), value[step]
        except (AttributeError, LookupError, TypeError):
            break  # The flaw is that something is not there.
    return place


def _surfaces(document: Mapping) -> Iterator[Mapping]:
    for value in descendants(document):
        if isinstance(value, Mapping):
            is_set = str(value.get("name")).endswith("__surface") and value.get("type") != "merge"
            if isinstance(surface := value.get("value" if is_set else "__surface"), Mapping):
                yield surface
