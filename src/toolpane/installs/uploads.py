"""Unpacks a zip file that holds an app."""

import contextlib
import io
import stat
import unicodedata
import zipfile
import zlib
from pathlib import Path, PurePosixPath, PureWindowsPath

from toolpane.apps.load import FORMATS
from toolpane.apps.model import name_of_folder
from toolpane.apps.snapshots import MAX_BYTES, MAX_FILES
from toolpane.errors import Refused

MAX_DEPTH = 32

_UTF8_FLAG = 0x800
_CLUTTER = {"__macosx", "node_modules", "desktop.ini", "thumbs.db"}


def extract(archive: bytes, file_name: str, scratch: Path) -> Path:
    """Returns the app's folder, which is named after the zip if the app lies at its top."""
    target = scratch / name_of_folder(PureWindowsPath(file_name).stem)
    target.mkdir()
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as files:
            for entry, path in _wanted(files.infolist()):
                (target / path).parent.mkdir(parents=True, exist_ok=True)
                # With a size, no more is inflated than the entry declares.
                with files.open(entry) as content, (target / path).open("xb") as file:
                    file.write(content.read(entry.file_size + 1))
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        raise Refused(f"This cannot be read as a zip file ({error}). Zip the app's folder again.") from None
    except OSError as error:
        raise Refused(f"A file of this zip cannot be written ({error.strerror}). Check its files' names.") from None
    return _app_folder(target)


def _app_folder(top: Path) -> Path:
    """Find the one app that is nearest to the top, whatever folders wrap it and whatever lies beside them."""
    level = [top]
    while level:
        found = [folder for folder in level if any((folder / name).is_file() for name in FORMATS)]
        if found[1:]:
            names = ", ".join(f"`{folder.relative_to(top)}`" for folder in found[:5])
            raise Refused(f"This zip holds several apps: {names}. Zip each folder by itself.")
        if found:
            return found[0]
        level = sorted(each for folder in level for each in folder.iterdir() if each.is_dir())
    raise Refused(f"This zip holds no app. An app's folder has one of: {', '.join(f'`{name}`' for name in FORMATS)}.")


def _wanted(entries: list[zipfile.ZipInfo]) -> list[tuple[zipfile.ZipInfo, PurePosixPath]]:
    named = [(entry, _path_of(entry)) for entry in entries]
    wanted = [(entry, path) for entry, path in named if _is_kept(entry, path)]
    folders = {folder for _, path in wanted[:MAX_FILES] for folder in path.parents}
    if max(len(wanted), len(folders)) > MAX_FILES or sum(entry.file_size for entry, _ in wanted) > MAX_BYTES:
        raise Refused(
            f"Unpacked, this zip is over an app's limit of {MAX_FILES:,} files or {MAX_BYTES:,} bytes. "
            "Leave out what the app does not need."
        )
    return wanted


def _name_of(entry: zipfile.ZipInfo) -> str:
    """Return the name as its author typed it. macOS decomposes accents, and many tools write UTF-8 without its flag."""
    name = entry.filename
    if not entry.flag_bits & _UTF8_FLAG:
        with contextlib.suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return unicodedata.normalize("NFC", name)


def _path_of(entry: zipfile.ZipInfo) -> PurePosixPath:
    path = PurePosixPath(_name_of(entry).replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or PureWindowsPath(path).drive:
        raise Refused(f"`{entry.filename[:200]}` in this zip leaves the app's folder. Zip only that folder.")
    if len(path.parts) > MAX_DEPTH:
        raise Refused(f"`{entry.filename[:200]}` in this zip is over the limit of {MAX_DEPTH} nested folders.")
    # Other methods cannot be inflated within a bound.
    if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Refused("This zip has a password, or an unusual compression. Zip the folder with the default settings.")
    return path


def _is_kept(entry: zipfile.ZipInfo, path: PurePosixPath) -> bool:
    is_file = not entry.filename.endswith(("/", "\\")) and not stat.S_ISLNK(entry.external_attr >> 16)
    return is_file and not any(part[0] == "." or part.lower() in _CLUTTER for part in path.parts)
