"""`toolpane new`: a working app to start from."""

import json
import shlex
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from toolpane.bundled import STARTERS
from toolpane.errors import Refused

_PLACEHOLDER = "my-app"


def new(folder: Path, /, *, format: Literal["python", "forge", "typescript", "workspace", "server"] = "python") -> None:
    """Write a working app, with a test. No file is ever overwritten.

    Args:
        folder: Where to write it. The app is named after this folder.
        format: One Python file, a Forge manifest with Python or TypeScript handlers, a Prisme.ai workspace,
            or another MCP server.
    """
    from toolpane.apps.load import FORMATS
    from toolpane.apps.model import name_of_folder

    name = name_of_folder(folder.resolve().name).replace(".", "-")  # a Forge key has no dots
    files = _files(STARTERS / format)
    # pytest refuses two test files of one name in a run.
    files[f"test_{name.replace('-', '_')}.py"] = files.pop("test_app.py")
    for path in (folder / file for file in [*FORMATS, *files]):
        if path.exists() or path.is_symlink():
            raise Refused(f"{path} already exists, so nothing was written. Choose another folder.")
    try:
        for file, text in files.items():
            _create(folder / file, text.replace(_PLACEHOLDER, name).replace('"my-python"', json.dumps(sys.executable)))
    except OSError as error:
        raise Refused(f"Cannot write {error.filename}: {error.strerror}.") from None
    where = shlex.quote(str(folder))
    print(f"Wrote the app `{name}`:", *(f"  {folder / file}" for file in files), sep="\n")
    if "package.json" in files:
        print(f"\nInstall esbuild, which bundles it:\n  npm install --prefix {where}")
    print(f"\nTry its tools in the workbench:\n  toolpane dev {where}")
    print(f"Run its test:\n  {_pytest_command()} {where}")


def _pytest_command() -> str:
    """Return a command that runs pytest in this very Python, which under `uv tool` has neither pytest nor pip."""
    python = shlex.quote(sys.executable)
    if find_spec("pytest"):
        return f"{python} -m pytest"
    if shutil.which("uv"):
        return f"uv run --no-project --python {python} --with pytest python -m pytest"
    return f"{python} -m pip install pytest && {python} -m pytest"


def _files(starter: Path) -> dict[str, str]:
    paths = sorted(path for path in starter.rglob("*") if path.suffix in (".py", ".yml", ".ts", ".json"))
    return {path.relative_to(starter).as_posix(): path.read_text("utf-8") for path in paths}


def _create(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
