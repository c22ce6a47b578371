"""An author's mistakes: where each one is, and what would probably fix it."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Literal

from msgspec import Struct

Severity = Literal["error", "warning", "notice"]


class Place(Struct, frozen=True, order=True):
    """A line of a file, whose path is relative to the app's folder."""

    file: str
    line: int = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Problem(Struct, frozen=True, order=True):
    place: Place
    severity: Severity
    message: str

    def under(self, folder: Path) -> "Problem":
        """The same problem, with a path that an editor started in this directory can open."""
        return Problem(Place(str(folder / self.place.file), self.place.line), self.severity, self.message)

    def __str__(self) -> str:
        label = "" if self.severity == "error" else f"{self.severity}: "
        return f"{self.place}: {label}{self.message}"


class Report:
    """Collects problems, so that one pass over an app finds them all."""

    def __init__(self) -> None:
        self._found: set[Problem] = set()

    def error(self, place: Place, message: str) -> None:
        """The app cannot be served."""
        self._found.add(Problem(place, "error", message))

    def warning(self, place: Place, message: str) -> None:
        """The app can be served, but part of it will not do what its author meant."""
        self._found.add(Problem(place, "warning", message))

    def notice(self, place: Place, message: str) -> None:
        """Something was skipped on purpose."""
        self._found.add(Problem(place, "notice", message))

    @property
    def problems(self) -> list[Problem]:
        return sorted(self._found)

    @property
    def failed(self) -> bool:
        return any(problem.severity == "error" for problem in self._found)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """An ending for a message about an unknown name. It is empty when nothing is close."""
    by_lowercase = {each.lower(): each for each in known}
    close = get_close_matches(name[:200].lower(), by_lowercase, n=1)
    return f"; did you mean `{by_lowercase[close[0]]}`?" if close else ""


def sentence(text: str) -> str:
    """With a full stop, unless it has its own ending, as one from `did_you_mean` does."""
    return text if text.endswith((".", "?", "!")) else f"{text}."
