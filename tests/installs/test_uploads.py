import contextlib
import stat
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.sites.ledger import zipped
from toolpane.errors import Refused
from toolpane.installs import uploads


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())


@pytest.mark.parametrize(
    ("names", "folder"),
    [
        (["app.py", "lib/a.py"], "My-upload"),
        (["orders/", "orders/app.py", "orders/lib/a.py", "__MACOSX/orders/._app.py", ".DS_Store"], "orders"),
        (["orders\\", "orders\\app.py", "orders\\lib\\a.py", "orders\\.env"], "orders"),
        (["./app.py", "./lib/a.py"], "My-upload"),
        (["desktop.ini", "README.txt", "orders/app.py", "orders/lib/a.py", "orders/Thumbs.db"], "orders"),
        (["orders-main/orders/app.py", "orders-main/orders/lib/a.py", "orders-main/Desktop.ini"], "orders"),
    ],
)
def test_zips_as_each_system_makes_them_give_the_same_files(tmp_path, names, folder):
    found = uploads.extract(zipped(dict.fromkeys(names, "")), "My upload.zip", tmp_path)
    assert (found.name, files_in(found)) == (folder, ["app.py", "lib/a.py"])


@pytest.mark.parametrize("name", ["../a.py", "a/../../a.py", "..\\a.py", "C:/a.py", "{scratch}/a.py"])
def test_a_path_that_leaves_the_folder_is_refused(tmp_path, name):
    with pytest.raises(Refused, match="leaves the app's folder"):
        uploads.extract(zipped({"app.py": "", name.format(scratch=tmp_path): ""}), "a.zip", tmp_path)
    assert files_in(tmp_path) == []


@pytest.mark.parametrize("name", ["men\u00fa.txt", "menu\u0301.txt"])
@pytest.mark.parametrize("is_flagged", [True, False])
def test_an_accent_in_a_name_arrives_as_code_spells_it(tmp_path, name, is_flagged):
    stand_in = "x" * len(name.encode())
    archive = zipped({"app.py": "", name if is_flagged else stand_in: ""}).replace(stand_in.encode(), name.encode())
    assert files_in(uploads.extract(archive, "a.zip", tmp_path)) == ["app.py", "men\u00fa.txt"]


def test_links_are_left_out(tmp_path):
    link = zipfile.ZipInfo("link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    assert files_in(uploads.extract(zipped({"app.py": "", link: ".."}), "a.zip", tmp_path)) == ["app.py"]


@pytest.mark.parametrize(
    ("archive", "message"),
    [
        (zipped({"a": "0" * 600, "b": "0" * 600}), "over an app's limit"),
        (zipped(dict.fromkeys("abcdef", "")), "over an app's limit"),
        (zipped({"a/" * 40 + "a": ""}), "nested folders"),
        (zipped({"a": ""}, zipfile.ZIP_BZIP2), "unusual compression"),
        (zipped({"a": "", "a/b": ""}), "cannot be written"),
        (zipped({"a/notes.txt": ""}), "holds no app"),
        (zipped({"a/app.py": "", "b/index.yml": ""}), "several apps: `a`, `b`"),
        (b"plain text", "cannot be read as a zip"),
    ],
    ids=["bytes", "files", "depth", "method", "clash", "none", "two", "text"],
)
def test_what_is_over_a_limit_or_broken_is_refused(tmp_path, monkeypatch, archive, message):
    monkeypatch.setattr(uploads, "MAX_BYTES", 1000)
    monkeypatch.setattr(uploads, "MAX_FILES", 5)
    with pytest.raises(Refused, match=message):
        uploads.extract(archive, "a.zip", tmp_path)


@settings(max_examples=200)
@given(st.dictionaries(st.integers(0, 199), st.integers(0, 255), max_size=4))
def test_a_damaged_zip_is_refused_or_stays_in_its_folder(damage):
    archive = bytearray(zipped({zipfile.ZipInfo("app.py"): "a" * 20, zipfile.ZipInfo("b/c"): "b"}))
    for at, byte in damage.items():
        archive[-1 - at] = byte
    with tempfile.TemporaryDirectory() as scratch:
        with contextlib.suppress(Refused):
            uploads.extract(bytes(archive), "a.zip", Path(scratch))
        assert [path.name for path in Path(scratch).iterdir()] == ["a"]
