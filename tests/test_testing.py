import threading
from datetime import date

import pytest

from tests.servers import write_files
from toolpane.access import Caller, local
from toolpane.store.audit.search import Filter, search
from toolpane.testing import Client, Refused, person

APP = """
    from toolpane import App, Context, ui

    app = App("rooms")

    @app.tool(verb="GET")
    def survey():
        return ui.show(
            ui.TextField("Name", value=ui.bind("/host/name"), required=True),
            ui.TextField("Name", value=ui.bind("/guest/name")),
            ui.TextField("Arrival", value=ui.bind("day"), type="date"),
            ui.Select("Room", options=[{"value": 1, "label": "Attic"}], value=ui.bind("room")),
            ui.TextArea("Extras", value=ui.bind("extras"), format="json"),
            ui.Button("Send", action="submit"),
        )

    @app.tool(verb="DELETE", approval="group:keepers")
    async def clear(room: str, context: Context):
        await context.storage.update("cleared", lambda rooms: [*rooms, room], default=[])
        return {"by": context.user.email}

    @app.tool(verb="GET")
    def risky():
        return ui.confirmation("Go on?", on_action=crash)

    def crash(payload):
        raise KeyError("lost")

    @app.tool(verb="GET")
    def pause(seconds: float):
        return ui.loader(timeout=seconds)

    @app.tool(verb="GET")
    def flawed():
        return ui.show(ui.Button("Go", action="go"), wait=False)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("rooms"), {"app.py": APP})


@pytest.fixture
def client(folder):
    with Client(folder) as client:
        yield client


def test_inputs_are_filled_by_pointer_key_or_label(client):
    form = client.call("survey").fill({"/host/name": "Host", "Arrival": date(2030, 1, 2)}, room="Attic", extras=["tea"])
    answer = form.press("Send").answer
    assert answer["action"]["name"] == "submit"
    assert answer["dataModel"] == {"host": {"name": "Host"}, "day": "2030-01-02", "room": 1, "extras": ["tea"]}


def test_a_mistake_in_the_test_says_what_the_surface_has(client):
    form = client.call("survey")
    with pytest.raises(LookupError, match="Use one of `/host/name`, `/guest/name`"):
        form.fill(name="Host")
    with pytest.raises(LookupError, match="did you mean `Arrival`"):
        form.fill(arival="2030-01-02")
    with pytest.raises(LookupError, match="It has: Send"):
        form.press("OK")
    with pytest.raises(LookupError, match="Nothing here waits"):
        client.call("flawed").press("Go")
    with pytest.raises(Refused, match="did you mean `survey`"):
        client.call("survy")


def test_the_server_checks_the_answer_and_the_ask_stays_open(client):
    form = client.call("survey")
    with pytest.raises(Refused, match="is required"):
        form.press("submit")
    assert form.fill({"/host/name": "Host"}).press("submit").answer["status"] == "answered"


def test_an_approval_runs_once_as_the_caller_and_only_on_the_right_persons_word(client):
    client.store("cleared", ["Hall"])
    held = client.call("clear", room="Attic")
    assert (held.waits, held.answered_by) == (True, "group:keepers")
    for wrong in (client.user, person("admin@example.com", "admin")):
        with pytest.raises(Refused):
            held.press("Approve", by=wrong)
    assert client.stored() == {"cleared": ["Hall"]}
    assert held.press("Approve").value == held.press("Reject").value == {"by": "member@example.com"}
    rejected = client.call("clear", room="Cellar").press("Reject", by=person("keeper@example.com", groups=["keepers"]))
    assert "rejected by keeper@example.com" in rejected.text
    assert client.stored("clear") == {"cleared": ["Hall", "Attic"]}


def test_roles_count(client):
    client.user = person("viewer@example.com", "viewer")
    assert client.call("survey").waits
    assert "is a viewer" in client.call("clear", room="Attic").text


def test_a_crash_is_an_error_whose_traceback_is_logged(client, caplog):
    reply = client.call("risky").press("Yes")
    assert (reply.is_error, reply.answer["status"]) == (True, "failed")
    assert "KeyError: 'lost'" in caplog.text


def test_loaders_and_warnings(client):
    assert client.call("pause", seconds=0.05).wait().answer["action"]["name"] == "done"
    with pytest.raises(TimeoutError, match="still pending"):
        client.call("pause", seconds=600).wait(0)
    assert "wait_for_action" in client.call("flawed").warnings[0]


def test_nothing_outlives_a_client(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("TOOLPANE_DATA", str(tmp_path / "real"))
    threads = set(threading.enumerate())
    with Client(folder) as client:
        client.store("a", 1)
    assert list(tmp_path.iterdir()) == []
    assert set(threading.enumerate()) <= threads


def test_an_app_that_does_not_load_raises_its_problems(tmp_path):
    with pytest.raises(Refused, match=r"app\.py:1: ZeroDivisionError"):
        Client(write_files(tmp_path, {"app.py": "1 / 0"}))


def test_an_address_names_who_presses(folder):
    with Client(folder) as client:
        held = client.call("clear", room="Attic")
        with pytest.raises(Refused, match="not by its caller"):
            held.press("Approve", by="member@example.com")
        assert "rejected by keeper@example.com" in held.press("Reject", by="keeper@example.com").text


CONTEXT_APP = """
    from toolpane import App

    app = App("keys")

    @app.tool
    async def read(context):
        return await context.secrets.get("api-key")

    @app.tool
    def forget(context, part: str):
        context.request("jira", "/") if part == "request" else getattr(context, part).set("key", "value")
        return "Saved."
"""


def test_secrets_are_seeded(tmp_path):
    with Client(write_files(tmp_path, {"app.py": CONTEXT_APP}), secrets={"api-key": "seeded"}) as client:
        assert client.call("read").text == "seeded"


@pytest.mark.parametrize("part", ["storage", "secrets", "request"])
def test_a_sync_handler_cannot_lose_a_write_in_silence(tmp_path, part):
    with Client(write_files(tmp_path, {"app.py": CONTEXT_APP})) as client:
        reply = client.call("forget", part=part)
    assert reply.is_error and "Write `async def`, and `await`" in reply.text


CHAIN_APP = """
    from toolpane import App, ui

    app = App("chain")

    @app.tool
    def start():
        return ui.confirmation("First?", on_action=second)

    def second():
        return ui.confirmation("Second?", on_action=last, answered_by="admin")

    def last():
        return "Done."

    @app.tool
    def misnamed(name="secnd"):
        return ui.confirmation("First?", on_action=name)
"""


def test_a_hint_ends_its_sentence_once(tmp_path):
    with Client(write_files(tmp_path, {"app.py": CHAIN_APP})) as client:
        client._site.author = Caller(local.USER, local.SITE, "test")
        assert "did you mean `second`? The server's log" in client.call("misnamed").text


def test_any_ask_of_a_chain_finds_all_of_it_in_the_audit(tmp_path):
    with Client(write_files(tmp_path, {"app.py": CHAIN_APP})) as client:
        client.call("start").press("No")
        first = client.call("start")
        (second := first.press("Yes")).press("Yes")
        for reply in (first, second):
            found = client._portal.call(client._core.database.scan, search, Filter(ask_id=reply._ask().id), 50)
            steps = [(each.event, each.actor.partition("@")[0]) for each in found.entries[::-1]]
            assert steps == [
                ("call", "member"),
                ("answer", "member"),
                ("on_action", "member"),
                ("answer", "approver"),
                ("on_action", "member"),
            ]


def test_a_workspaces_failure_is_one_line_in_the_log(tmp_path, caplog):
    files = {
        "index.yml": "config: {value: {mcpTools: [{name: go}]}}",
        "automations/go.yml": "do: [fetch: {url: '{{none}}'}]",
    }
    with Client(write_files(tmp_path, files)) as client:
        assert client.call("go").is_error
    assert "automations/go.yml:1: `fetch`" in caplog.text and "Traceback" not in caplog.text
