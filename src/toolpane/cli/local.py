"""The author's commands. They work on a folder, as one local user, with no sign-in."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from toolpane import jsontext
from toolpane.cli.output import AsJson, print_json
from toolpane.errors import Refused
from toolpane.server.process import run
from toolpane.settings import from_environment

if TYPE_CHECKING:
    from toolpane.apps.model import AppModel
    from toolpane.automations import Step
    from toolpane.problems import Report

DEFAULT_PORT = 8000


def check(folder: Path, /, *, as_json: AsJson = False) -> int:
    """List every problem of an app, with its file and line. Exits with 1 if there is an error.

    Args:
        folder: The app's folder.
    """
    from toolpane.apps.load import load_app
    from toolpane.problems import Report

    report = Report()
    with contextlib.redirect_stdout(sys.stderr):
        app = load_app(folder, report)
        if app and app.server:
            app = run(_with_server(folder, app, report))
    problems = [problem.under(folder) for problem in report.problems]
    if as_json:
        print_json([msgspec.structs.asdict(p.place) | {"severity": p.severity, "message": p.message} for p in problems])
    else:
        summary = [f"{app.name}: {len(app.tools)} tool{'' if len(app.tools) == 1 else 's'}, no errors"] if app else []
        print(*problems, *summary, sep="\n")
    return int(report.failed)


def call(folder: Path, tool: str, /, *, args: str = "{}", trace: bool = False, as_json: AsJson = False) -> int:
    """Run one tool and print its result. Exits with 1 if the result is an error.

    Args:
        folder: The app's folder.
        tool: The tool's name.
        args: The arguments, as a JSON object.
        trace: Print each step of a workspace's automations, and what it set.
    """
    from toolpane.calls.results import Result
    from toolpane.runners.automation import describe_step

    steps: list[Step] = []
    with contextlib.redirect_stdout(sys.stderr):  # what the app prints is not its result
        result = run(_call(folder, tool, _arguments(args), steps if trace else None))
    for step in steps:
        print(describe_step(step), file=sys.stderr)
    if as_json:
        print_json(result)
    else:
        others = [f"[{block['type']}]" for block in result["content"] if block["type"] != "text"]
        print(Result(result["content"]).text, *others, sep="\n")
    if "toolpane/ask" in result.get("_meta", ()):
        print(f"The link works while `toolpane dev {folder}` runs.", file=sys.stderr)
    return int(result.get("isError") is True)


def dev(*folders: Path, port: int = DEFAULT_PORT) -> None:
    """Serve apps on this machine, with a workbench, and reload them on every save.

    Args:
        folders: The apps' folders. By default, the current one.
        port: The port on 127.0.0.1. With 0, any free one.
    """
    from toolpane.server.dev import run_dev

    run(run_dev(from_environment(), folders or [Path()], port))


def demo(*, port: int = DEFAULT_PORT) -> None:
    """Serve the example apps and the stock tools, as `dev` does.

    Args:
        port: The port on 127.0.0.1. With 0, any free one.
    """
    from toolpane.bundled import DEMO
    from toolpane.server.dev import run_dev

    settings = from_environment()
    # Storage goes by an app's name, and an author may well have an `expenses` of their own.
    run(run_dev(msgspec.structs.replace(settings, data=str(settings.folder / "demo")), DEMO, port))


def stdio(folder: Path, /) -> None:
    """Serve one app over standard input and output, for a desktop MCP client.

    Args:
        folder: The app's folder.
    """
    from toolpane.server.stdio import run_stdio

    run(run_stdio(from_environment(), folder))


def schema() -> None:
    """Print the JSON Schema of a surface, for editors."""
    from toolpane import surfaces

    print_json(surfaces.json_schema())


async def _with_server(folder: Path, app: "AppModel", report: "Report") -> "AppModel | None":
    """Ask an app's MCP server for its tools."""
    from toolpane.access import Caller, local
    from toolpane.apps.snapshots import take_snapshot
    from toolpane.server.folders import open_folders

    async with open_folders(from_environment(), [], f"http://127.0.0.1:{DEFAULT_PORT}") as served:
        caller = Caller(local.USER, local.SITE, "cli")
        app, _ = await served.core.pins.follow(caller, app, take_snapshot(folder, app), report)
    return None if report.failed else app


def _arguments(text: str) -> dict[str, Any]:
    try:
        return msgspec.convert(jsontext.decode(text, exact=True), dict[str, Any])
    except msgspec.DecodeError as error:
        raise Refused(f"""--args takes a JSON object, such as '{{"name": "value"}}'. {error}""") from None


async def _call(folder: Path, tool: str, arguments: dict[str, Any], steps: "list[Step] | None") -> dict[str, Any]:
    from toolpane.access import Caller, local
    from toolpane.calls.call import Call
    from toolpane.mcp.messages import MODERN
    from toolpane.mcp.peers import Client
    from toolpane.mcp.tools import wire_result
    from toolpane.server.folders import open_folders

    async with open_folders(from_environment(), [folder], f"http://127.0.0.1:{DEFAULT_PORT}") as served:
        caller = Caller(local.USER, local.SITE, "cli")
        result = await served.core.perform(Call(caller, served.names[folder], tool, arguments, trace=steps))
        return wire_result(result, Client(MODERN), served.core.public_url)
