"""A release wrote each database in `released/`, which is never edited. Every later one must open it whole.

`0002-busy/` has a database whose server was killed, a backup of it, and in `known.json` its credentials and ids. Its
asks expire after a century. The site `acme` has `caller`, `finance` (in that group), `admin`, and `both` (an admin in
that group). The app `till` had the editions 1, 2 and 4 installed; 3 was only added. Its `pay` needs the approval of
finance, and its `wire` that of finance and then an admin. Each counts its runs by memo, which `books` reports. An agent
has `till`, the workspace `desk`, a remote server and a widget. Each test says what state it starts from. The release
gave a second stage or step an ask of its own, which `known.json` names `..._2`.
"""

import base64
import hmac
import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from importlib.resources import files
from pathlib import Path

import pytest
import sqlalchemy
from alembic import command
from alembic.config import Config
from filelock import FileLock

from tests.agents.remote import Depot
from tests.asks.pages import Conversation, inbox, succeeded, view, visitor_headers
from tests.calls.office import Office
from tests.loopback import service
from tests.people import ADMIN, MEMBER, sign_in
from tests.postgres import settings_of
from tests.servers import Server, eventually, toolpane
from tests.web.chatting import own_model

RELEASED = sorted(Path(__file__).with_name("released").glob("*.db"))
BUSY = Path(__file__).with_name("released") / "0002-busy"
KNOWN = json.loads((BUSY / "known.json").read_text())
ASKS = {name: {"id": ask_id} for name, ask_id in KNOWN["asks"].items()}


def read(path, query):
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(query)]


def rows_of(path):
    names = [row["name"] for row in read(path, "SELECT name FROM sqlite_master WHERE type = 'table'")]
    return {name: len(read(path, f'SELECT 1 FROM "{name}"')) for name in names}


def printed(data, *arguments, **settings):
    done = toolpane(data, *arguments, **settings)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("released", RELEASED, ids=lambda path: path.stem)
def test_a_released_database_opens_whole(released, tmp_path):
    known = json.loads(released.with_suffix(".json").read_text())
    (tmp_path / "server").mkdir()
    copy = shutil.copy(released, tmp_path / "server/toolpane.db")
    before, settings = rows_of(copy), {"secret_key": known["key"], "keep_days": 36_500}
    audit = json.loads(printed(tmp_path, "audit", "--json", **settings))
    assert before.items() <= rows_of(copy).items()
    assert (ADMIN, "verified") in [(record["actor"], record["outcome"]) for record in audit]

    with Server(tmp_path, "serve", **settings) as server:
        client = server.client("petty-cash", known["token"])
        assert client.call("balance")["structuredContent"] == {"balance": 70, "pin": "4711"}
        assert client.wait({"id": known["answered"]})["result"] == 70
        sign_in(server.http, MEMBER)
        [site] = read(copy, "SELECT slug FROM sites")
        chat = Conversation(server.http, f"/sites/{site['slug']}", {}, None, known["conversation"])
        question, reply = chat.read()["entries"][:2]
        assert question["entry"]["text"] == "Hello?" and "Hello from the first release." in reply["html"]
        server.http.post(f"/asks/{known['form']}/answer", json={"componentId": "send", "dataModel": {"counted": 68}})
        assert client.wait({"id": known["form"]})["result"] == -2
        sign_in(server.http, ADMIN)
        server.http.post(f"/asks/{known['pending']}/answer", json={"componentId": "approve"})
        sign_in(server.http, MEMBER)
        assert eventually(lambda: '"result":65' in chat.read()["entries"][-1]["entry"]["text"])


def copy_to_postgres(path, url):
    """Gives an empty database the released schema, and the rows of a released SQLite file."""
    engine = sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sqlalchemy.NullPool)
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(files("toolpane") / "store/migrations").replace("%", "%%"))
        command.upgrade(config, "0002")
        (schema := sqlalchemy.MetaData()).reflect(connection)
        for table in schema.sorted_tables:
            if table.name != "alembic_version" and (rows := read(path, f'SELECT * FROM "{table.name}"')):
                connection.execute(table.insert(), rows)
            if (serial := table.autoincrement_column) is not None:
                sequence = sqlalchemy.func.pg_get_serial_sequence(table.name, serial.name)
                connection.scalar(sqlalchemy.select(sqlalchemy.func.setval(sequence, sqlalchemy.func.max(serial))))


@pytest.fixture(scope="module", params=["upgraded", "restored"])
def busy_data(request, new_data):
    """Makes a data folder that holds the busy release's data, and returns it with its settings."""

    def busy_data():
        data = new_data()
        if request.param == "restored":
            (key_file := data / "released.key").write_text(KNOWN["key"])
            printed(data, "restore", shutil.copy(BUSY / "backup.db", data), "--key-file", key_file, "--move")
            return data, {}
        if url := settings_of(data).get("database_url"):
            copy_to_postgres(BUSY / "toolpane.db", url)
        else:
            (data / "server").mkdir()
            shutil.copy(BUSY / "toolpane.db", data / "server")
        return data, {"secret_key": KNOWN["key"]}

    busy_data.is_restored = request.param == "restored"
    return busy_data


class Till(Office):
    def client(self):
        return self.server.client("till", KNOWN["token"])

    def runs(self, memo):
        return self.client().call("books")["structuredContent"]["runs"].get(memo, 0)

    def run_again(self, name, ask):
        return self.server.http.post(f"/asks/{ask['id']}/run-again", headers=self.cookie(name))

    def chat(self, name):
        prefix, headers = "/sites/acme", self.cookie("caller")
        if name.startswith("visitor"):
            prefix = f"/widget/{KNOWN['agent']}"
            headers = visitor_headers(self.server.http, KNOWN["widget_key"], KNOWN["visitor"], KNOWN["origin"])
        return Conversation(self.server.http, prefix, headers, KNOWN["agent"], KNOWN["conversations"][name])


@pytest.fixture(scope="module")
def till(busy_data):
    (data, settings), depot, port = busy_data(), Depot(oauth=False, key=KNOWN["header"]), KNOWN["port"]
    settings |= {"keep_days": 36_500, "allow_hosts": f"127.0.0.1:{port}", "model": "openai-chat:scripted"}
    # The webhook's and the remote server's URLs are stored with their port, so test runs take turns on it.
    with (
        FileLock(Path(tempfile.gettempdir(), f"toolpane-port-{port}.lock")),
        service(lambda request: (200, {}, b"") if request.path == "/hook" else depot.answer(request), port) as outside,
        own_model() as model,
        Server(data, "serve", **settings) as server,
    ):
        till = Till(None, server)
        till.model, till.depot, till.requests = model, depot, outside.requests
        model.otherwise = "That is done."
        yield till
        assert "Traceback" not in server.log, server.log


@pytest.mark.parametrize(("name", "edition"), [("pending", 4), ("outdated", 2)])
def test_a_pending_approval_runs_once_on_the_version_that_was_called(till, name, edition):
    assert ASKS[name]["id"] in inbox(till, "finance")["Waiting for you"]
    for approver in ("finance", "finance", "both"):
        till.press(approver, ASKS[name], "approve")
    assert till.client().wait(ASKS[name])["result"] == f"Paid {name} with edition {edition}."
    assert till.runs(name) == 1


def test_repeating_a_pending_call_finds_its_ask(till):
    assert till.client().ask("pay", memo="announced")["id"] == ASKS["announced"]["id"]


@pytest.mark.parametrize(("first", "name"), [("form", "form"), ("approved_form", "approved_form_2")])
def test_a_pending_form_keeps_its_state_and_its_follow_up(till, first, name):
    """The second was opened by an approved call, and is no stage of that approval."""
    client = till.client()
    if first != name:
        assert client.wait(ASKS[first])["ask"]["id"] == ASKS[name]["id"]
    succeeded(till.press("caller", ASKS[name], "send", notes=10))
    succeeded(till.press("caller", coins := client.wait(ASKS[name])["ask"], "send", coins=1))
    assert client.wait(coins)["result"] == 111


def test_a_pending_loader_is_polled(till):
    state = till.client().wait(ASKS["loader"])
    assert (state["action"]["name"], state["dataModel"]) == ("ready", {"__loader_job": {"done": True}})


def test_a_finished_chain_keeps_each_step(till):
    first, second = (till.client().wait(ASKS[name]) for name in ("chain", "chain_2"))
    assert (first["status"], first["dataModel"], first["ask"]["id"]) == (
        "answered",
        {"notes": 20},
        ASKS["chain_2"]["id"],
    )
    assert (second["status"], second["dataModel"], second["result"]) == ("answered", {"coins": 3}, 123)


def test_a_finished_chains_first_id_gives_its_last_result(till):
    latest = till.client().call("wait_for_answer", id=ASKS["chain"]["id"], latest=True)
    assert latest["structuredContent"].get("result") == 123


def test_an_approval_with_neither_stage_given_needs_both(till):
    succeeded(till.press("finance", ask := ASKS["unstaged"], "approve"))
    assert (till.client().wait(ask, 1)["status"], till.runs("unstaged")) == ("pending", 0)
    succeeded(till.press("admin", ask, "approve"))
    assert (till.client().wait(ask)["status"], till.runs("unstaged")) == ("answered", 1)


def test_a_half_way_approval_needs_only_its_second_stage_from_someone_else(till):
    """`both` approved the first stage."""
    client, asks = till.client(), [ASKS["half_way"], ASKS["half_way_2"]]
    for ask in asks:
        till.press("both", ask, "approve")
    assert [client.wait(ask, 0.5)["status"] for ask in asks] == ["pending", "pending"]
    assert till.runs("half_way") == 0
    rows = {name: " | ".join(inbox(till, name)["Waiting for you"].values()) for name in ("admin", "both", "finance")}
    assert [text.count("memo: half_way") for text in rows.values()] == [1, 0, 0]

    succeeded(till.press("admin", ASKS["half_way_2"], "approve"))
    assert [client.wait(ask)["result"] for ask in asks] == ["Paid half_way with edition 4."] * 2
    assert till.runs("half_way") == 1


def test_stored_approvals_can_be_searched_and_are_evidence(till):
    assert list(inbox(till, "both", "/asks?search=rejected+admin@")["Decided"]) == [ASKS["rejected_2"]["id"]]
    [found] = till.get("admin", "/admin/sites/acme/approvals.json?outcome=rejected&search=admin@").json()
    assert (found["id"], found["arguments"]["memo"]) == (ASKS["rejected_2"]["id"], "rejected")
    assert [each["verdict"] for each in found["decisions"]] == ["approve", "reject"] and found["client"]


def test_ended_approvals_keep_their_ends(till):
    client = till.client()
    finished, rejected, cancelled = (client.wait(ASKS[name]) for name in ("finished_2", "rejected_2", "cancelled"))
    assert (finished["status"], finished["result"]) == ("answered", "Paid finished with edition 4.")
    assert (rejected["action"]["name"], rejected["dataModel"]) == ("reject", {"comment": "Too much"})
    assert "admin@example.com" in rejected["message"] and cancelled["status"] == "cancelled"
    assert [till.runs(memo) for memo in ("finished", "rejected", "cancelled")] == [1, 0, 0]


@pytest.mark.parametrize(("name", "label"), [("finished", "Approved"), ("rejected", "Rejected")])
def test_an_ended_two_stage_approval_is_one_row_with_its_last_word(till, name, label):
    """`both` approved the first stage, and `admin` decided the second."""
    for person in ("caller", "both", "admin"):
        rows = [row for row in inbox(till, person)["Decided"].values() if f"memo: {name}" in row]
        assert len(rows) == 1 and label in rows[0], (person, rows)
        assert [view(till, person, ASKS[each])["label"] for each in (name, f"{name}_2")] == [label, label]


@pytest.mark.parametrize(
    ("name", "memo", "approver"),
    [
        ("interrupted", "stuck", "finance"),
        ("interrupted_staged_2", "stuck_staged", "admin"),
        ("cut_off", "stuck_cut_off", "finance"),
    ],
)
def test_an_interrupted_call_runs_again_only_when_its_approver_says_so(till, name, memo, approver):
    """`cut_off` is stored as running, since no server has seen it since the kill."""
    assert (till.client().wait(ASKS[name])["status"], till.runs(memo)) == ("interrupted", 1)
    assert till.run_again("caller", ASKS[name]).status_code == 403
    succeeded(till.run_again(approver, ASKS[name]))
    assert (till.client().wait(ASKS[name])["result"], till.runs(memo)) == (f"Paid {memo} with edition 4.", 2)


def test_an_approved_call_that_had_not_started_runs_by_itself_unless_restored(till, busy_data):
    expected = ("interrupted", 0) if busy_data.is_restored else ("answered", 1)
    assert (till.client().wait(ASKS["unstarted"])["status"], till.runs("unstarted")) == expected


def test_a_conversation_paused_on_a_remote_tool_resumes_and_sends_the_secret_header(till):
    chat = till.chat("remote")
    assert chat.ask()["id"] == ASKS["remote"]["id"] and till.depot.calls == []
    succeeded(till.press("caller", ASKS["remote"], "approve"))
    *_, called, reply = chat.until("idle")
    assert "Shipped." in called["entry"]["text"] and "That is done." in reply["html"]
    assert till.depot.calls == [("ship", {"to": "Oslo"})]
    assert {each.headers["x-api-key"] for each in till.requests if each.path == "/mcp"} == {KNOWN["header"]}


def test_a_conversation_paused_half_way_through_an_approval_resumes(till):
    chat = till.chat("half_way")
    assert chat.ask()
    succeeded(till.press("admin", ASKS["chat_2"], "approve"))
    assert "That is done." in chat.until("idle")[-1]["html"]
    assert "Paid chat with edition 4." in till.model.results[0] and till.runs("chat") == 1


def test_a_visitor_keeps_their_conversations_and_storage(till):
    """They have put tea in the basket that `till` keeps by `context.user.id`, and visited `desk` once."""
    chat = till.chat("visitor")
    listed = {each["id"] for each in chat.request("/chat/conversations")["conversations"]}
    assert listed == {KNOWN["conversations"][name] for name in ("visitor", "visitor_paused")}
    assert "Hello from the first release." in chat.read()["entries"][1]["html"]
    assert chat.run("till/basket", item="milk") == "tea milk"
    assert chat.run("desk/visit") == "user 2, session 2"


def test_a_visitors_paused_conversation_resumes(till):
    chat = till.chat("visitor_paused")
    assert chat.ask()["id"] == ASKS["visitor"]["id"]
    succeeded(till.press("finance", ASKS["visitor"], "approve"))
    *_, called, reply = chat.until("idle")
    assert "Paid visitor with edition 4." in called["entry"]["text"] and "That is done." in reply["html"]
    assert "finance@example.com" not in json.dumps(called)


def test_a_webhook_message_that_had_failed_once_is_sent_and_signed(till):
    ask_id = ASKS["announced"]["id"]
    [sent] = eventually(lambda: [each for each in till.requests if each.headers["webhook-id"] == ask_id])
    assert json.loads(sent.body)["ask"]["id"] == ask_id
    key = base64.b64decode(KNOWN["signing_secret"].removeprefix("whsec_"))
    signature = hmac.digest(key, f"{ask_id}.{sent.headers['webhook-timestamp']}.".encode() + sent.body, "sha256")
    assert sent.headers["webhook-signature"] == f"v1,{base64.b64encode(signature).decode()}"


def test_the_audit_has_every_record_as_it_was(till):
    def audit(*arguments):
        return json.loads(printed(till.server.data, "audit", "--json", *arguments, **till.server.settings))

    released, found = read(BUSY / "toolpane.db", "SELECT * FROM audit"), {e["id"]: e for e in audit("--limit", 10_000)}
    assert [{name: found[record["id"]][name] for name in record} for record in released] == released
    for name in ("finished", "finished_2"):
        answers = [record["actor"] for record in audit("--ask", ASKS[name]["id"]) if record["event"] == "answer"]
        assert sorted(answers) == ["admin@example.com", "both@example.com"]


def test_a_rollback_goes_through_the_versions_that_the_site_had(busy_data):
    data, settings = busy_data()
    first, second, _, _ = read(BUSY / "toolpane.db", "SELECT digest FROM versions WHERE app = 'till' ORDER BY number")
    for version in (second, first):
        rolled_back = toolpane(data, "app", "rollback", "till", "--site", "acme", **settings)
        assert f"Rolled back till to {version['digest']}" in rolled_back.stderr
