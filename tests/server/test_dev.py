import asyncio
import shutil

import httpx2
import pytest

from tests.servers import Server, eventually, text_of, write_files
from toolpane.errors import Refused
from toolpane.server.folders import open_folders
from toolpane.settings import Settings

APP = '''
    from toolpane import App, Context
    from words import WORD

    app = App("tally")

    @app.tool
    async def count(context: Context):
        """Count a call."""
        return f"{WORD} {await context.storage.update('count', lambda count: count + 1, default=0)}"
'''
FILES = {"app.py": APP, "words.py": "WORD = 'first'"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("tally"), FILES)


@pytest.fixture(scope="module")
def server(tmp_path_factory, folder):
    with Server(tmp_path_factory.mktemp("data"), "dev", folder) as server:
        yield server


def test_a_broken_save_leaves_the_last_good_app_and_data_outlives_a_restart(server, folder):
    def count():
        return text_of(server.client("tally").call("count"))

    assert count() == "first 1"
    (folder / "words.py").write_text("\nWORD = (")
    eventually(lambda: "Still serving the last good tally" in server.log)
    assert f"{folder}/words.py:2: SyntaxError" in server.log
    assert count() == "first 2"
    # As editors save: to a hidden file, which then takes the old one's place.
    write_files(folder, {".words.tmp": "WORD = 'fixed'"})
    (folder / ".words.tmp").replace(folder / "words.py")
    eventually(lambda: "Reloaded tally" in server.log)
    assert count() == "fixed 3"
    server.restart()
    assert count() == "fixed 4"


@pytest.mark.anyio
async def test_a_save_from_before_the_watcher_started_is_followed(tmp_path):
    saved = write_files(tmp_path / "saved", FILES)
    untouched = write_files(tmp_path / "untouched", FILES | {"app.py": APP.replace("tally", "other")})
    async with open_folders(Settings(data=str(tmp_path / "data")), [untouched, saved], "") as served:
        before = dict(served.core.access.installations)
        write_files(saved, {"words.py": "WORD = 'early'"})
        served.core.jobs.forever(served.follow_saves())
        await asyncio.to_thread(eventually, lambda: served.core.access.installations["tally"] is not before["tally"])
        assert served.core.access.installations["other"] is before["other"]


def test_a_folder_is_followed_after_it_is_deleted_or_replaced(tmp_path, monkeypatch):
    def serves(word):
        return eventually(lambda: text_of(server.client("tally").call("count")).startswith(word))

    def make(word):
        write_files(folder, FILES | {"words.py": f"WORD = '{word}'"})
        serves(word)
        write_files(folder, {"words.py": f"WORD = 'saved {word}'"})
        serves(f"saved {word}")

    folder = write_files(tmp_path / "checkout/tally", FILES)
    monkeypatch.chdir(folder)
    with Server(tmp_path / "data", "dev", ".") as server:
        monkeypatch.chdir(tmp_path)
        shutil.rmtree(folder)
        eventually(lambda: "not a folder" in server.http.get("/workbench").text)
        make("later")
        shutil.rmtree(folder)
        make("at once")
        folder.parent.rename(tmp_path / "old")
        make("cloned again")
        assert "not a folder" not in server.http.get("/workbench").text


WRITER = '''
    import os
    from pathlib import Path

    from toolpane import App

    app = App("writer")
    HERE = Path(__file__).parent
    (HERE / "started.json").write_text("1")
    RATE = (HERE / "rate.json").read_text()

    @app.tool(verb="GET")
    def look():
        """Write beside the code."""
        (HERE / "cache.json").write_text(str(os.urandom(8)))
        (HERE / "cache").mkdir(exist_ok=True)
        (HERE / "cache/draft.tmp").write_text("{}")
        (HERE / "cache/draft.tmp").replace(HERE / "cache/page.yml")
        return RATE

    @app.tool(verb="GET")
    def crash():
        """Fail inside a library."""
        return Path(3)
'''


def test_an_app_s_own_writes_do_not_reload_it_and_its_errors_have_a_place(tmp_path):
    folder = write_files(tmp_path / "writer", {"app.py": WRITER, "rate.json": "1"})
    with Server(tmp_path / "data", "dev", folder) as server:
        client = server.client("writer")
        for rate in "23":
            write_files(folder, {"rate.json": rate})
            eventually(lambda rate=rate: text_of(client.call("look")) == rate)
        # The server holds this until there is another reload.
        seen = server.http.get("/workbench/changes").json()["revision"]
        client.call("look")
        with pytest.raises(httpx2.ReadTimeout):
            server.http.get("/workbench/changes", params={"seen": seen}, timeout=1)
        assert f"(at {folder}/app.py:23)" in text_of(client.call("crash"))


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("host", "example.com", "Host"),
        ("host", "localhost.example.com", "Host"),
        ("origin", "https://example.com", "Origin"),
        ("origin", "http://127.0.0.1.example.com", "Origin"),
        ("origin", "null", "Origin"),
        ("x-forwarded-for", "192.0.2.1", "proxy"),
        ("forwarded", "for=192.0.2.1", "proxy"),
    ],
)
def test_a_request_from_elsewhere_is_refused_at_every_door(server, name, value, cause):
    body, headers = server.client("tally").request("tools/list")
    for method, path in [("POST", "/mcp/tally"), ("GET", "/workbench"), ("POST", "/workbench/call")]:
        reply = server.http.request(method, path, json=body, headers=headers | {name: value})
        assert reply.status_code == 403
        assert cause in reply.text


def test_localhost_is_served(server):
    host = f"localhost:{server.port}"
    assert server.http.get("/workbench", headers={"host": host, "origin": f"http://{host}"}).status_code == 200


@pytest.mark.anyio
async def test_two_folders_cannot_serve_one_name(tmp_path, capsys):
    folders = [write_files(tmp_path / name, FILES) for name in "ab"]
    with pytest.raises(Refused):
        async with open_folders(Settings(data=str(tmp_path / "data")), folders, ""):
            pass
    assert f"the app in {folders[0]} has the same name" in capsys.readouterr().err
