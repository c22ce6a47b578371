import io
import shutil
import zipfile

import pytest
from sqlalchemy import select

from tests.servers import write_files
from tests.sites.ledger import ledger, source
from tests.sites.setup import Setup
from toolpane.errors import Forbidden, Refused
from toolpane.installs import library
from toolpane.sites.authority import OPERATOR, Actor
from toolpane.store.tables import versions


@pytest.fixture
def setup(tmp_path):
    return Setup(tmp_path / "data")


def add(setup, folder, actor=OPERATOR):
    return setup.run(lambda core: library.add_folder(core.database, actor, folder))


def forge(parent, name, digit):
    manifest = f"""
        app: {{id: "ari:cloud:ecosystem::app/00000000-0000-4000-8000-00000000000{digit}"}}
        modules:
          rovo:mcp: [{{key: {name}, name: Greeter, tools: [greet]}}]
          action: [{{key: greet, name: Greet, function: greeter, actionVerb: GET, description: Say hello.}}]
          function: [{{key: greeter, handler: index.greet}}]
    """
    handler = "def greet(payload, context): return 'hello'"
    return write_files(parent / f"{name}-{digit}", {"manifest.yml": manifest, "src/index.py": handler})


def test_an_accent_in_a_folder_s_file_is_stored_as_code_spells_it(setup, tmp_path):
    folder = write_files(ledger(tmp_path), {"menu\u0301.txt": "soup"})
    add(setup, folder)
    archive = setup.write(lambda connection: connection.scalar(select(versions.c.archive)))
    assert zipfile.ZipFile(io.BytesIO(archive)).read("men\u00fa.txt") == b"soup"
    with pytest.raises(Refused, match="spelt in two ways"):
        add(setup, write_files(folder, {"men\u00fa.txt": "salad"}))


def test_a_version_leaves_out_hidden_files_and_links_that_leave_the_folder(setup, tmp_path):
    folder = write_files(
        ledger(tmp_path), {".env": "KEY=1", ".git/config": "", "data/.env.local": "", "data/a.txt": "a"}
    )
    write_files(tmp_path, {"outside/b.txt": "b"})
    for name, target in {
        "file": "../outside/b.txt",
        "folder": "../outside",
        "env": ".env",
        "own": "data/a.txt",
    }.items():
        (folder / name).symlink_to(target)
    add(setup, folder)
    archive = setup.write(lambda connection: connection.scalar(select(versions.c.archive)))
    assert zipfile.ZipFile(io.BytesIO(archive)).namelist() == ["app.py", "data/a.txt", "own"]


def test_an_app_that_needs_what_a_version_leaves_out_is_not_stored(setup, tmp_path):
    code = source() + "import pathlib\npathlib.Path(__file__).with_name('.env').read_text()\n"
    with pytest.raises(Refused, match=r"(?s)needy/app.py:\d+: FileNotFoundError.*leaves out hidden files"):
        add(setup, write_files(tmp_path / "needy", {"app.py": code, ".env": ""}))
    assert setup.write(library.list_versions) == []


def test_the_same_files_are_one_version(setup, tmp_path):
    first, second = add(setup, ledger(tmp_path, 1)), add(setup, ledger(tmp_path, 2))
    assert add(setup, shutil.copytree(ledger(tmp_path, 1), tmp_path / "copy")) == first
    assert [each.version for each in setup.write(library.list_versions)] == [second.version, first.version]


def test_an_id_has_one_name_and_a_name_has_one_id(setup, tmp_path):
    add(setup, forge(tmp_path, "first", 1))
    with pytest.raises(Refused, match="belongs to the app `first`"):
        add(setup, forge(tmp_path, "second", 1))
    with pytest.raises(Refused, match="already has an app `first`"):
        add(setup, forge(tmp_path, "first", 2))
    setup.write(library.delete_app, OPERATOR, "first")
    assert add(setup, forge(tmp_path, "second", 1)).app == "second"


def test_an_installed_app_cannot_be_deleted(setup, tmp_path):
    setup.site("acme")
    setup.install(ledger(tmp_path), "acme")
    with pytest.raises(Refused, match="Uninstall it first from: acme"):
        setup.write(library.delete_app, OPERATOR, "ledger")


def test_none_of_a_site_admins_code_runs(setup, tmp_path):
    folder = write_files(tmp_path / "app", {"app.py": f"open({str(tmp_path / 'ran')!r}, 'w').close()"})
    with pytest.raises(Forbidden):
        add(setup, folder, Actor("1", "admin@example.com", "page"))
    assert not (tmp_path / "ran").exists()
