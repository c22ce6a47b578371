"""An app's folder as one archive, which is what a version stores."""

import contextlib
import hashlib
import io
import itertools
import os
import shutil
import tempfile
import unicodedata
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct

from toolpane.apps.javascript import BUNDLE_FILE
from toolpane.apps.model import AppModel
from toolpane.errors import Refused

MAX_BYTES = 100_000_000
MAX_FILES = 10_000

# A folder that holds one of these is a virtual environment, or Toolpane's own data.
_MARKERS = ("pyvenv.cfg", "toolpane.db")


class Snapshot(Struct, frozen=True):
    digest: str
    archive: bytes


def is_left_out(path: Path, folder: Path) -> bool:
    """Hidden files are where secrets live (`.env`, `.git`), and the rest is not the app's own."""
    parts = path.relative_to(folder).parts
    if any(part.startswith(".") or part in ("__pycache__", "node_modules") for part in parts):
        return True
    inside = (folder.joinpath(*parts[:depth]) for depth in range(1, len(parts) + 1))
    return any((each / marker).exists() for each in inside for marker in _MARKERS)


def take_snapshot(folder: Path, app: AppModel) -> Snapshot:
    folder = folder.resolve()
    digest = hashlib.sha256(app.name.encode())
    buffer = io.BytesIO()
    size = 0
    names = set()
    with zipfile.ZipFile(buffer, "w") as archive:
        for count, path in enumerate(_files(folder, folder, ()), 1):
            size += path.stat().st_size
            if size > MAX_BYTES or count > MAX_FILES:
                raise Refused(
                    f"{folder} is over an app's limit of {MAX_FILES:,} files or {MAX_BYTES:,} bytes, at {path}. "
                    "Move what the app does not need out of its folder."
                )
            # Code spells an accent as one character, where a file that came from macOS may have two.
            name = unicodedata.normalize("NFC", path.relative_to(folder).as_posix())
            if name in names:
                raise Refused(f"{folder} has `{name}` twice, with its accents spelt in two ways. Remove one.")
            names.add(name)
            _add(archive, digest.update, name, path.read_bytes())
        if app.bundle:
            digest.update(app.bundle.line)
            archive.writestr(zipfile.ZipInfo(BUNDLE_FILE), app.bundle.text, zipfile.ZIP_DEFLATED, 1)
    return Snapshot(digest.hexdigest()[:16], buffer.getvalue())


def change_times(folder: Path) -> set[tuple[Path, int]]:
    """List an app's files, each with when it last changed. The list is cut short where the folder cannot be read."""
    folder, found = folder.resolve(), set()
    with contextlib.suppress(OSError):
        for path in itertools.islice(_files(folder, folder, ()), MAX_FILES):
            found.add((path, path.stat().st_ctime_ns))
    return found


def with_file(archive: bytes, app: str, name: str, content: bytes) -> Snapshot:
    """Make a snapshot of an archive's files and this one, which replaces any of its name."""
    digest, buffer = hashlib.sha256(app.encode()), io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as old, zipfile.ZipFile(buffer, "w") as new:
        for each, data in ({each: old.read(each) for each in old.namelist()} | {name: content}).items():
            _add(new, digest.update, each, data)
    return Snapshot(digest.hexdigest()[:16], buffer.getvalue())


def _add(archive: zipfile.ZipFile, hash_in: Callable[[bytes], None], name: str, content: bytes) -> None:
    hash_in(b"\0%b\0%d\0%b" % (os.fsencode(name), len(content), content))
    archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)


def unpack(archive: bytes, target: Path) -> None:
    """The folder appears whole or not at all, also when several workers unpack it at once."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=target.parent))
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as files:
            files.extractall(draft)
        draft.rename(target)
    except OSError:
        shutil.rmtree(draft)
        if not target.is_dir():
            raise


def _files(directory: Path, folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    above = (*above, directory.resolve())
    for path in sorted(directory.iterdir()):
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(folder) or real in above or is_left_out(path, folder):
            continue
        if real != path and is_left_out(real, folder):
            continue
        if path.is_dir():
            yield from _files(path, folder, above)
        elif path.is_file():
            yield path
