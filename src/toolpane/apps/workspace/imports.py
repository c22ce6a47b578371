"""The apps that a workspace imports. Of those, only Custom Code runs here."""

from collections.abc import Iterator
from pathlib import Path

from toolpane.apps.fields import Fields
from toolpane.apps.javascript import NoNode, find_node
from toolpane.automations.code import JAVASCRIPT, Function, read_function
from toolpane.documents import Mapping, plain, read_mapping

CUSTOM_CODE = "Custom Code"


def read_code(folder: Path, index: Fields) -> dict[str, dict[str, Function]]:
    """The functions of each import of Custom Code, by the import's slug. Inline code needs no import."""
    code: dict[str, dict[str, Function]] = {CUSTOM_CODE: {}}
    for slug, fields in _imports(folder, index):
        if (fields.text("appSlug") or slug) == CUSTOM_CODE:
            functions = fields.section("config").section("functions")
            code[slug] = {name: _function(name, functions.section(name)) for name in functions.source}
    return code


def _imports(folder: Path, index: Fields) -> Iterator[tuple[str, Fields]]:
    if isinstance(index.source.get("imports"), Mapping):
        listed = index.section("imports")
        yield from ((slug, listed.section(slug)) for slug in listed.source)
    for path in sorted((folder / "imports").glob("[!.]*")):
        is_yaml = path.suffix.lower() in (".yml", ".yaml")
        if is_yaml and (document := read_mapping(folder, f"imports/{path.name}", index.report)):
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
