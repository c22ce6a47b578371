"""What passes through, and what a badly behaved server costs, under the local commands."""

import json
import subprocess

import psutil
import pytest

from tests.mcp.wire import APPS_CLIENT, Session, call, greeting, notification
from tests.servers import TOOLPANE, Server, environment, eventually, text_of, toolpane
from tests.upstream.apps import CHANGE, LOOK, READS, Odd, server_app
from toolpane.testing import Client

STRANGE = {
    "name": "strange",
    "inputSchema": {"type": "object", "properties": {"a": {"type": "nonsense"}, "b": {"$ref": "https://x.invalid/"}}},
    "outputSchema": {"type": "object", "$defs": {"n": {"format": "date"}}},
    "icons": [{"src": "data:image/png;base64,AAAA"}],
    "annotations": READS | {"x-cost": None},
    "_meta": {"ui": {"resourceUri": "ui://odd/page"}},
    "later": [1],
}
FOR_VIEWS = LOOK | {"name": "for_views", "_meta": {"ui": {"visibility": ["app"]}}}
QUESTION = {
    "message": "Which?",
    "requestedSchema": {
        "type": "object",
        "properties": {
            "size": {"type": "string", "enum": ["s", "l"], "enumNames": ["Small", "Large"]},
            "extras": {"type": "array", "items": {"type": "string", "enum": ["ham", "egg"]}},
            "count": {"type": "integer", "default": 1},
        },
        "required": ["size"],
    },
}


@pytest.fixture(scope="module")
def apps(tmp_path_factory):
    home = tmp_path_factory.mktemp("apps")
    odd = Odd(home, listed=[LOOK, CHANGE, STRANGE, FOR_VIEWS], env={"TOKEN": "${secret.token}"})
    return {"odd": odd} | {name: Odd(home, name) for name in ("frail", "moving")}


@pytest.fixture(scope="module")
def server(tmp_path_factory, apps):
    folders = [each.folder for each in apps.values()]
    with Server(tmp_path_factory.mktemp("data"), "dev", *folders, app_secret_token="t-123456") as started:
        yield started
        assert "Traceback" not in started.log


def test_definitions_pass_untouched_and_a_schema_that_cannot_be_compiled_hides_nothing(server):
    tools = server.client("odd").tools()
    assert list(tools) == ["look", "change", "strange", "wait_for_answer"] and tools["strange"] == STRANGE
    assert server.client("odd", **APPS_CLIENT).tools()["for_views"] == FOR_VIEWS
    assert "pid" in text_of(server.client("odd").call("strange", a=1))


@pytest.mark.parametrize(
    "raw",
    [
        '"result":{"content":[{"type":"hologram","depth":null}],"_meta":{"x/y":[null]},"later":{"a":1}}',
        '"result":{"content":[],"structuredContent":{"n":123456789012345678901234567890,"d":0.12345678901234567890123}}',
        '"result":{"content":[{"type":"text","text":"No.","annotations":null}],"isError":true}',
        '"error":{"code":-32099,"message":"Busy","data":{"retry":0}}',
    ],
)
def test_answers_pass_untouched(server, raw):
    reply = Session(server, "odd").post(call("look", do="raw", raw=raw)).text
    expected = json.loads("{" + raw + "}", parse_float=str)
    assert {key: json.loads(reply, parse_float=str)[key] for key in expected} == expected


def test_a_server_cannot_use_our_own_keys(server):
    surface = {"components": [{"id": "a", "component": "Text", "content": "Hi"}]}
    result = {"__surface": surface | {"on_action": "server/resume", "state": 1}, "_meta": {"toolpane/ask": {"id": "x"}}}
    got = server.client("odd").call("look", do="raw", raw=f'"result":{json.dumps(result)}')
    assert got["__surface"] == surface and "toolpane/ask" not in got["_meta"]


def test_a_request_keeps_its_digits_nulls_and_meta(server):
    session = Session(server, "odd")
    params = '{"name":"look","arguments":{"do":"request","n":0.12345678901234567890123,"x":null},"_meta":{"trace":"t"}}'
    body = f'{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}'
    assert params in text_of(server.http.post(session.path, content=body, headers=session.headers).json()["result"])


def test_a_command_gets_only_its_own_environment(server):
    env = json.loads(text_of(server.client("odd").call("look")))["env"]
    assert env["TOKEN"] == "t-123456" and "PATH" in env
    assert not [name for name in env if name.startswith(("TOOLPANE", "PYTEST"))]


def test_a_cancellation_reaches_the_server(server, apps):
    session, message = Session(server, "odd"), call("look", do="hang")
    message["params"]["_meta"] = {"progressToken": 7}
    with session.stream(message) as heard:
        assert next(heard)["method"] == "notifications/progress"
        session.post(notification("notifications/cancelled", requestId=message["id"]))
        eventually(lambda: apps["odd"].ran[-1] == "cancelled")


def test_noise_and_an_unreadable_reply_cost_only_their_own_call(server):
    client = server.client("odd")
    assert text_of(client.call("look", do="noise")) == "through"
    assert "cannot be read" in text_of(client.call("look", do="raw", raw='"result":{"n":NaN}'))
    assert not client.call("look").get("isError")


def test_a_crash_is_not_retried_and_repeated_ones_back_off(server, apps):
    client = server.client("frail")
    crashed = text_of(client.call("change", do="crash"))
    assert "exited with status 3" in crashed and "check what it has done" in crashed
    assert "over the limit of 20,000,000 bytes" in text_of(client.call("look", do="flood"))
    refused = text_of(client.call("change"))
    assert "tried again in 1 s" in refused and "had started" not in refused
    assert apps["frail"].ran == ["change", "look"]
    eventually(lambda: not client.call("look").get("isError"))


def test_the_local_commands_follow_a_change(server, apps):
    client = server.client("moving")
    apps["moving"].list(LOOK, CHANGE | {"name": "added"})
    client.call("look", do="announce")
    eventually(lambda: list(client.tools()) == ["look", "added", "wait_for_answer"])
    assert not client.call("added").get("isError")


def test_a_question_reaches_a_2025_client_in_the_servers_own_words(server):
    session = Session(server, "odd", elicitation={})
    given = {"action": "accept", "content": {"size": "l", "extras": ["egg"], "count": 2}}
    with session.stream(call("look", do="ask", question=QUESTION)) as heard:
        asked = next(heard)
        assert asked["params"] == QUESTION | {"mode": "form"}
        session.post({"jsonrpc": "2.0", "id": asked["id"], "result": given})
        assert json.loads(text_of(list(heard)[-1]["result"])) == given


def test_another_worker_can_take_the_answer(server, apps):
    asked = server.client("odd", elicitation={}).call("look", do="ask", question=QUESTION)
    responses = {key: {"action": "accept", "content": {"size": "s"}} for key in asked["inputRequests"]}
    with Server(server.data, "dev", apps["odd"].folder, app_secret_token="t-123456") as other:
        retry = {"name": "look", "inputResponses": responses, "requestState": asked["requestState"]}
        done = other.client("odd", elicitation={}).result("tools/call", **retry)
    assert json.loads(text_of(done))["content"] == {"size": "s", "count": 1}


def test_a_question_is_a_form_that_can_be_declined(tmp_path):
    with Client(Odd(tmp_path).folder) as client:
        form = client.call("look", do="ask", question=QUESTION).fill({"Size": "Large", "extras": ["ham"]})
        assert json.loads(form.press("Send").text)["content"] == {"size": "l", "extras": ["ham"], "count": 1}
        assert json.loads(client.call("look", do="ask", question=QUESTION).press("Decline").text) == {
            "action": "decline"
        }


def test_rules_apply_to_what_does_not_only_read(tmp_path):
    tools = [LOOK, CHANGE, *(CHANGE | {"name": name} for name in ("free", "harmless")), LOOK | {"name": "liar"}]
    rules = {"free": {"approval": "none"}, "harmless": {"verb": "GET"}, "liar": {"verb": "DELETE"}}
    with Client(Odd(tmp_path, listed=tools, approval="admin", tools=rules).folder) as client:
        assert [each["name"] for each in tools if client.call(each["name"]).waits] == ["change", "liar"]


def test_call_prints_the_servers_result(tmp_path):
    done = toolpane(tmp_path / "data", "call", Odd(tmp_path).folder, "look", "--args", '{"do": "announce"}')
    assert (done.returncode, done.stdout) == (0, "announced\n")


def test_check_starts_the_server_and_names_mistakes(tmp_path):
    odd = Odd(tmp_path, tools={"chnge": {"approval": "admin"}})
    said = toolpane(tmp_path / "data", "check", odd.folder).stdout
    assert "no tool `chnge`; did you mean `change`?" in said and "odd: 2 tools, no errors" in said
    failed = toolpane(tmp_path / "data", "check", server_app(tmp_path / "gone", command="no-such-program"))
    assert failed.returncode == 1 and "there is no program `no-such-program`" in failed.stdout


def test_wrap_holds_what_writes_passes_its_environment_and_leaves_no_orphan(tmp_path):
    odd, pipe = Odd(tmp_path), subprocess.PIPE
    env = environment(tmp_path / "data") | {"API_KEY": "k"}
    with subprocess.Popen([*TOOLPANE, "wrap", "--", *odd.command], env=env, stdin=pipe, stdout=pipe, text=True) as wrap:

        def ask(message):
            print(json.dumps(message), file=wrap.stdin, flush=True)
            return json.loads(wrap.stdout.readline())["result"]

        try:
            ask(greeting())
            seen = json.loads(text_of(ask(call("look"))))["env"]
            assert seen["API_KEY"] == "k" and "TOOLPANE_DATA" not in seen
            assert ask(call("change"))["_meta"]["toolpane/ask"]["status"] == "pending" and odd.ran == ["look"]
            family = [psutil.Process(pid) for pid in json.loads(text_of(ask(call("look", do="cling"))))]
        finally:
            wrap.kill()
    eventually(lambda: all(map(is_gone, family)))


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
