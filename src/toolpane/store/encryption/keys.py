"""The server's secret keys. They are kept outside the database, so that a copy of one is no use without the other.

The database says which key is in use, by its id. A worker may hold others: the next one, and retired ones.
"""

import contextlib
import hmac
import os
import secrets
import tempfile
from collections.abc import Callable
from pathlib import Path

from toolpane.errors import Unavailable

FILE_NAME = "secret.key"
ID_BYTES = 8


def key_id(key: str) -> str:
    return hmac.digest(key.encode(), b"check", "sha256")[:ID_BYTES].hex()


class Keys:
    def __init__(self, folder: Path, configured: str = "", next_key: str = "", *, may_create: bool = True) -> None:
        """Load the folder's key, unless one is `configured`. `next_key` is the one to rotate to.

        Data that already has a key must not be given a new one, which would pass for the one that was lost.
        """
        self.folder, self.configured, self.next_key = folder, configured, next_key
        self.own = configured or (_load(folder) if may_create else "")
        self._known = {key_id(key): key for key in (self.own, next_key) if key}

    def find(self, wanted: str) -> str | None:
        if wanted not in self._known and not self.configured:
            self.add_files()  # another process may have rotated it
        return self._known.get(wanted)

    def require(self, wanted: str) -> str:
        if key := self.find(wanted):
            return key
        raise Unavailable("The server has a new key, which this node lacks. Try again later, or tell its operator.")

    def add_files(self, *others: Path) -> None:
        for path in (*self.folder.glob("secret*.key"), *others):
            key = _read(path)
            self._known[key_id(key)] = key

    def place_of(self, wanted: str) -> str | None:
        """Name the variable or the file that has a key, if any does."""
        places = {self.configured: "TOOLPANE_SECRET_KEY", self.next_key: "TOOLPANE_NEXT_SECRET_KEY"}
        files = {_read(path): str(path) for path in sorted(self.folder.glob("secret*.key"))}
        return next((place for key, place in (files | places).items() if key and key_id(key) == wanted), None)

    def retired_file(self, retired: str) -> Path:
        return self.folder / f"secret-{retired}.key"

    def replace_file(self) -> str:
        """Put a new key in the folder, and return it. The old one stays beside it, so a crash loses neither."""
        path = self.folder / FILE_NAME
        with contextlib.suppress(FileExistsError, FileNotFoundError):
            self.retired_file(key_id(_read(path))).hardlink_to(path)
        _write_new(self.folder, lambda draft: draft.replace(path))
        return _load(self.folder)


def _load(folder: Path) -> str:
    path = folder / FILE_NAME
    if not path.exists():
        # A link appears whole or not at all, so workers that start together agree on one key.
        with contextlib.suppress(FileExistsError):
            _write_new(folder, path.hardlink_to)
    return _read(path)


def _read(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace").strip()


def _write_new(folder: Path, put_in_place: Callable[[Path], object]) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        (draft := Path(scratch, FILE_NAME)).touch(0o600)
        with draft.open("w") as file:
            print(secrets.token_urlsafe(32), file=file, flush=True)
            os.fsync(file.fileno())
        put_in_place(draft)
    sync_folder(folder)


def sync_folder(folder: Path) -> None:
    """Flush a folder to disk, without which a new file's name may be lost."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
