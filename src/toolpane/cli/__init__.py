"""The `toolpane` command. Each command imports what it needs when it runs, so that all start quickly."""

import sys

from cyclopts import App, Parameter

from toolpane import __version__
from toolpane.errors import Refused

app = App(
    name="toolpane",
    help="Agent tools that can show a form, a table or an approval, and wait for a person.",
    version=__version__,
    default_parameter=Parameter(negative=()),
)

for _name in ("check", "call", "dev", "stdio", "schema"):
    app.command(f"toolpane.cli.local:{_name}", name=_name)


def main() -> None:
    try:
        app()
    except Refused as error:
        sys.exit(str(error))
