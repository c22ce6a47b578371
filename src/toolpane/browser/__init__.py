"""The code that runs in browsers. It is served as it is, with no build step."""

import re
from functools import cache
from pathlib import Path

from toolpane import jsontext

FOLDER = Path(__file__).parent

_IMPORT = re.compile(r'^import (?:\{[^}]*\} from )?"(\.[^"]+)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)
_SURFACE_STYLES = ("theme.css", "surface/controls.css", "surface/surface.css", "surface/utilities.css")
_VIEW_STYLES = ("theme.css", "surface/controls.css", "ask/ask.css", "ask/host.css")


@cache
def self_contained_view() -> str:
    """The MCP Apps view as one document, since its host lets it fetch nothing."""
    script = f"const surfaceStyles = {jsontext.dumps(_text(*_SURFACE_STYLES))};\n"
    script += _joined(FOLDER / "ask/host.js", set())
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>Toolpane</title>'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<style>{_text(*_VIEW_STYLES)}</style><main></main><script type="module">{script}</script></html>'
    )


def _text(*files: str) -> str:
    return "".join((FOLDER / file).read_text("utf-8") for file in files)


def _joined(module: Path, seen: set[Path]) -> str:
    """The module after those that it imports. They share one scope, so top-level names must be unique."""
    if module in seen:
        return ""
    seen.add(module)
    source = module.read_text("utf-8")
    imported = "".join(_joined((module.parent / path).resolve(), seen) for path in _IMPORT.findall(source))
    return imported + _EXPORT.sub("", _IMPORT.sub("", source))
