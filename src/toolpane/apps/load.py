"""Loads a folder in whichever format it is in."""

from importlib import import_module
from pathlib import Path

from toolpane.apps.model import APP_NAME, TOOL_NAME, VIEW_TOOL, WAIT_TOOL, AppModel, name_of_folder
from toolpane.problems import Place, Report

# A loader is imported when an app needs it: each has dependencies that the others can start without.
FORMATS = {
    "manifest.yml": "forge.manifest",
    "manifest.yaml": "forge.manifest",
    "index.yml": "workspace.loader",
    "index.yaml": "workspace.loader",
    "app.py": "python.app",
    "server.yml": "server.loader",
    "server.yaml": "server.loader",
}


def load_app(folder: Path, report: Report, *, default_name: str | None = None) -> AppModel | None:
    """The app, unless it has errors. All of its problems go into the report."""
    folder = folder.resolve()
    found = [file for file in FORMATS if (folder / file).is_file()]
    if not found:
        fix = "an app has a `manifest.yml`, an `index.yml`, an `app.py` or a `server.yml`; `toolpane new` writes one"
        report.error(Place("."), f"no app here; {fix}" if folder.is_dir() else "not a folder")
        return None
    file = found[0]
    for other in found[1:]:
        report.error(Place(other), f"`{file}` already declares this folder's app; remove one of the two")
    loader = import_module(f"toolpane.apps.{FORMATS[file]}").load
    app: AppModel | None = loader(folder, file, report, default_name=default_name or name_of_folder(folder.name))
    if app:
        _check_names(app, file, report)
    return None if report.failed else app


def _check_names(app: AppModel, file: str, report: Report) -> None:
    allowed = "letters, digits, `_`, `-` and `.`"
    if not APP_NAME.fullmatch(app.name):
        report.error(Place(file), f"the app's name `{app.name}` goes into URLs; use up to 100 {allowed}")
    for tool in app.tools.values():
        if not TOOL_NAME.fullmatch(tool.name):
            report.error(tool.place, f"MCP clients refuse the name `{tool.name}`; use up to 128 {allowed}")
        if tool.name in (WAIT_TOOL, VIEW_TOOL):
            report.error(tool.place, f"`{tool.name}` is one of Toolpane's own tools; choose another name")
