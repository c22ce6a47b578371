"""The `toolpane` command. Each command imports what it needs when it runs, so that all start quickly."""

import gc
import sys

from cyclopts import App, Group, Parameter

from toolpane import __version__
from toolpane.errors import Refused

app = App(
    name="toolpane",
    help="Agent tools that can show a form, a table or an approval, and wait for a person.",
    version=__version__,
    default_parameter=Parameter(negative=()),
)

# Each summary stands here, so that `--help` lists the commands without importing them.
_COMMANDS = {
    "Build an app": {
        "demo": ("local:demo", "Serve the example apps and the stock tools."),
        "new": ("starters:new", "Write a working app."),
        "check": ("local:check", "List every problem of an app. Exits with 1 on an error."),
        "call": ("local:call", "Run one tool and print its result. Exits with 1 on an error."),
        "dev": ("local:dev", "Serve apps on this machine, and reload them on every save."),
        "stdio": ("local:stdio", "Serve one app to a desktop MCP client."),
        "wrap": ("wrap:wrap", "Put approvals in front of another MCP server, for a desktop client."),
        "schema": ("local:schema", "Print the JSON Schema of a surface."),
    },
    "Run a server": {
        "serve": ("serve:serve", "Run the real server, where everything needs sign-in."),
        "site": ("sites:site_commands", "Sites, with their image hosts and need of passkeys."),
        "webhook": ("webhooks:commands", "The URLs that are told of a site's asks."),
        "product": ("sites:product_commands", "The systems that a site uses."),
        "user": ("users:commands", "People, and their roles and groups in sites."),
        "app": ("apps:commands", "Install apps, and choose what they expose."),
        "standing": ("approval_rules:standing_commands", "List and revoke standing approvals."),
        "secret": ("credentials:secret_commands", "An app's secrets in one site."),
        "token": ("credentials:token_commands", "Personal tokens, and clients' connections."),
        "agent": ("agents:commands", "List, export, import and remove agents."),
        "approvals": ("approvals:approvals", "Print what was asked of a second person, who decided, and what ran."),
        "audit": ("data:audit", "Print the audit log."),
        "backup": ("data:backup", "Save all the data to a file."),
        "restore": ("data:restore", "Load a backup, into SQLite or PostgreSQL."),
        "key": ("data:key_commands", "The key that encrypts secrets."),
    },
}
for _heading, _commands in _COMMANDS.items():
    _group = Group.create_ordered(_heading)
    for _order, (_name, (_target, _summary)) in enumerate(_commands.items()):
        app.command(f"toolpane.cli.{_target}", name=_name, help=_summary, group=_group, sort_key=_order)


def main() -> None:
    # Imports make many objects and no garbage, so collecting as often as usual would only slow the start.
    gc.set_threshold(50_000)
    try:
        app()
    except Refused as error:
        sys.exit(str(error))
