import os
import subprocess
import sys
from pathlib import Path

from toolpane.surfaces.props import CATALOG
from toolpane.surfaces.values import words

PAGE = Path(__file__).parents[2] / "docs/components.md"
REFRESH = "UPDATE_DOCS=1 uv run pytest tests/surfaces/test_catalog.py"


def section(name, component):
    rows = [row(prop) for prop in component.props.values() if prop.name not in ("id", "className")]
    holds = " It takes `children`." if component.is_container else ""
    head = ["| prop | holds | default | notes |", "|---|---|---|---|"]
    return "\n".join([f"## {name}", "", component.__doc__ + holds, "", *head, *rows, ""])


def row(prop):
    name = f"`{prop.name}`" + (f" or `{prop.alias}`" if prop.alias else "")
    default = "needed" if prop.needed else "" if prop.default is None else f"`{words(prop.default)}`"
    return f"| {name} | {prop.kind.description} | {default} | {prop.note} |"


def test_the_reference_is_the_catalog():
    introduction = PAGE.read_text(encoding="utf-8").partition("\n## ")[0]
    expected = "\n".join([introduction, *(section(*entry) for entry in CATALOG.items())])
    if os.environ.get("UPDATE_DOCS"):
        PAGE.write_text(expected, encoding="utf-8")
    assert PAGE.read_text(encoding="utf-8") == expected, f"refresh it with: {REFRESH}"


def test_importing_the_builders_leaves_pydantic_alone():
    script = "import sys, toolpane.surfaces, toolpane.ui; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
