"""Holds docs/reference.md equal to the commands and settings. `UPDATE_DOCS=1` rewrites it."""

import inspect
import os
from pathlib import Path

import msgspec

from toolpane.cli import app
from toolpane.settings import PREFIX, Settings

PAGE = Path(__file__).parents[1] / "docs/reference.md"

INTRO = """\
# Commands and settings

`toolpane COMMAND --help` explains each option. This page is written from the code, by
`UPDATE_DOCS=1 uv run pytest tests/test_reference.py`.
"""
OTHER_VARIABLES = """\
Each model provider's own variables are under [Models](agents.md#models).
The local commands also read an app's [secrets](python-apps.md) and [products](products.md) from the environment.
"""


def row(*cells):
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def usage(argument):
    kind = argument.field_info.kind
    if kind in (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.VAR_POSITIONAL):
        text = argument.field_info.name.upper() + ("..." if kind is inspect.Parameter.VAR_POSITIONAL else "")
    else:
        choices = "|".join(argument.get_choices() or ())
        value = "" if argument.is_flag() else f" {choices or argument.name.lstrip('-').upper()}"
        text = argument.name + value
    return text if argument.required else f"[{text}]"


def commands(group, path):
    for name in (each for each in group if not each.startswith("-")):
        command = group[name]
        if command.default_command:
            arguments = map(usage, command.assemble_argument_collection())
            yield row(f"`{' '.join([*path, name, *arguments])}`", command.help.strip().split("\n\n")[0])
        yield from commands(command, [*path, name])


def settings():
    for field in msgspec.structs.fields(Settings):
        default = f"`{field.default}`" if field.default else ""
        yield row(f"`{PREFIX}{field.name.upper()}`", default, field.type.__metadata__[0].description)


def test_the_reference_is_current():
    tables = [
        ["## Commands", "", "| command | does |", "|---|---|", *commands(app, ["toolpane"])],
        ["## Settings", "", "| variable | default | meaning |", "|---|---|---|", *settings()],
    ]
    text = "\n".join([INTRO, *("\n".join(lines) + "\n" for lines in tables), OTHER_VARIABLES])
    if os.environ.get("UPDATE_DOCS"):
        PAGE.write_text(text)
    assert PAGE.read_text() == text
