"""Finds Node, and bundles an app's JavaScript and TypeScript into the one file that a version stores."""

import os
import re
import shutil
import subprocess
from functools import cache, cached_property
from pathlib import Path

import msgspec

from toolpane import jsontext
from toolpane.problems import Place, Report

# Hidden, so that only Toolpane can put it into a version.
BUNDLE_FILE = ".toolpane/bundle.cjs"
ENDINGS = (".ts", ".tsx", ".js", ".jsx", ".cjs", ".mjs")
OLDEST_NODE = 20
OLDEST_FORGE_API = 5

_OPTIONS = [
    *("--bundle", "--platform=node", "--format=cjs", f"--target=node{OLDEST_NODE}", "--loader:.js=jsx"),
    *("--sourcemap=inline", "--sources-content=false", "--log-level=error", "--log-limit=20", "--color=false"),
]
_ERROR = re.compile(r"\[ERROR\] (.*)\n(?:\n {4}(\S.*):(\d+):\d+:$)?", re.MULTILINE)
_MISSING_EXPORT = re.compile(r'No matching export in "(.*)" for import "(.*)"')
_PACKAGE = re.compile(r'Could not resolve "[^./].*')
# The comment that esbuild puts above each file's code.
_FORGE_API = re.compile(r"^// (.*node_modules/@forge/api)/", re.MULTILINE)


class NoNode(Exception):
    pass


class Export(msgspec.Struct, frozen=True):
    file: str
    name: str


class Bundle:
    """CommonJS with its source map. It exports each handler under its function's key."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def line(self) -> bytes:
        """The message that gives it to Node."""
        return b"b%b\n" % jsontext.encode(self.text)


class _Package(msgspec.Struct):
    version: str


def find_node() -> str:
    if os.name != "posix":
        raise NoNode("JavaScript runs on Linux and macOS; on Windows, use WSL")
    if not (program := shutil.which("node")):
        raise NoNode(f"JavaScript needs Node {OLDEST_NODE} or later on the PATH; install it from https://nodejs.org")
    return _real_node(program)


@cache
def _real_node(program: str) -> str:
    """A version manager's shim needs the environment, which the pool's processes do not get."""
    asked = subprocess.run([program, "-p", "process.version + ' ' + process.execPath"], capture_output=True, text=True)
    if not (found := re.search(r"^v(\d+)\S* (.+)$", asked.stdout, re.MULTILINE)):
        raise NoNode(f"{program} does not run: {asked.stderr.strip()[:200]}")
    if int(found[1]) < OLDEST_NODE:
        raise NoNode(f"JavaScript needs Node {OLDEST_NODE} or later, and {program} is Node {found[1]}; upgrade it")
    return found[2]


def load_bundle(folder: Path, exports: dict[str, Export], places: list[Place], report: Report) -> Bundle | None:
    """The bundle that a version has, or else a new one. `places` are where the exports are declared."""
    try:
        find_node()
    except NoNode as error:
        report.error(places[0], str(error))
    if (stored := folder / BUNDLE_FILE).is_file():
        return Bundle(stored.read_text("utf-8"))
    if not (esbuild := _find_esbuild(folder)):
        fix = "run `npm install --save-dev esbuild` in the app's folder, or `npm install --global esbuild`"
        report.error(places[0], f"JavaScript and TypeScript are bundled with esbuild, which was not found; {fix}")
        return None
    quoted = jsontext.dumps
    entry = "".join(
        f"export {{{quoted(each.name)} as {quoted(key)}}} from {quoted('./' + each.file)};\n"
        for key, each in exports.items()
    )
    run = subprocess.run([esbuild, *_OPTIONS], cwd=folder, input=entry, capture_output=True, encoding="utf-8")
    if run.returncode:
        _report_errors(run.stderr, places, report)
        return None
    _check_forge_api(folder, run.stdout, places[0], report)
    return Bundle(run.stdout)


def _find_esbuild(folder: Path) -> str | None:
    """Not in the folders above, as npm would: an upload is unpacked under /tmp, where anyone can write."""
    return shutil.which(str(folder / "node_modules/.bin/esbuild")) or shutil.which("esbuild")


def _report_errors(output: str, places: list[Place], report: Report) -> None:
    for message, file, line in _ERROR.findall(output) or [(f"esbuild failed: {output.strip()[:500]}", "", "1")]:
        if missing := _MISSING_EXPORT.fullmatch(message):
            message = f"`{missing[1]}` does not export `{missing[2]}`"
        elif _PACKAGE.fullmatch(message):
            message += "; run `npm install` in the app's folder, with that package in its `package.json`"
        report.error(places[int(line or 1) - 1] if file in ("", "<stdin>") else Place(file, int(line)), message)


def _check_forge_api(folder: Path, bundle: str, place: Place, report: Report) -> None:
    for package in {folder / path / "package.json" for path in _FORGE_API.findall(bundle)}:
        version = msgspec.json.decode(package.read_bytes(), type=_Package).version if package.is_file() else ""
        if (major := version.partition(".")[0]).isdecimal() and int(major) < OLDEST_FORGE_API:
            fix = "run `npm install @forge/api@latest`, and upgrade any package that brings its own copy"
            report.error(place, f"`@forge/api` {version} is too old: Toolpane needs {OLDEST_FORGE_API} or later; {fix}")
