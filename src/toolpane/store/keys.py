"""The server's secret key. It is kept outside the database, so that a copy of one is no use without the other."""

import contextlib
import os
import secrets
import tempfile
from pathlib import Path

FILE_NAME = "secret.key"


def load_key(folder: Path) -> str:
    path = folder / FILE_NAME
    if not path.exists():
        # A link appears whole or not at all, so workers that start together agree on one key.
        with tempfile.NamedTemporaryFile("w", dir=folder) as draft, contextlib.suppress(FileExistsError):
            print(secrets.token_urlsafe(32), file=draft, flush=True)
            os.fsync(draft.fileno())
            path.hardlink_to(draft.name)
    return path.read_text().strip()
