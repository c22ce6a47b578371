"""The apps that ship in the package. They are loaded by path, as any other app is."""

from pathlib import Path

_FOLDER = Path(__file__).parent

SURFACES = _FOLDER / "surfaces"
DEMO = (_FOLDER / "expenses", _FOLDER / "helpdesk", _FOLDER / "releases", SURFACES)
# One folder for each format, which `toolpane new` copies.
STARTERS = _FOLDER / "starters"
