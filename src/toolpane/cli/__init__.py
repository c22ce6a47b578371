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

_COMMANDS = {
    "demo": "local:demo",
    "new": "starters:new",
    "check": "local:check",
    "call": "local:call",
    "dev": "local:dev",
    "stdio": "local:stdio",
    "schema": "local:schema",
    "serve": "serve:serve",
}
for _name, _target in _COMMANDS.items():
    app.command(f"toolpane.cli.{_target}", name=_name)


def main() -> None:
    try:
        app()
    except Refused as error:
        sys.exit(str(error))
