"""Servers that others wrote run unchanged, and each answer through Toolpane equals the direct one."""

import contextlib
import json
import subprocess
import sys

import pytest

from tests.mcp.wire import Session, greeting, messages, notification, request
from tests.servers import Server, text_of
from tests.upstream.apps import SERVERS, listening, server_app

CAPABILITIES = {"elicitation": {"form": {}, "url": {}}}
GIT = [sys.executable, "-m", "mcp_server_git"]
FAST = [sys.executable, str(SERVERS / "fast.py")]


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    home = tmp_path_factory.mktemp("files")
    (home / "a.txt").write_text("Grüße\n")
    subprocess.run(["git", "init", "-q", home], check=True)
    found = {"files": ["mcp-server-filesystem", str(home)], "git": [*GIT, "--repository", str(home)], "fast": FAST}
    return home, found | {"everything": ["mcp-server-everything"]}


@pytest.fixture(scope="module")
def server(tmp_path_factory, commands, node, node_on_path):
    home = tmp_path_factory.mktemp("apps")
    with (
        listening("mcp-server-everything", "streamableHttp", env=node) as http,
        listening("mcp-server-everything", "sse", env=node) as sse,
        listening(*FAST, "{port}") as fast,
    ):
        urls = {"everything-http": f"{http}/mcp", "everything-sse": f"{sse}/sse", "fast-http": f"{fast}/mcp"}
        folders = [server_app(home / name, url=url) for name, url in urls.items()]
        folders += [server_app(home / name, command=each[0], args=each[1:]) for name, each in commands[1].items()]
        with Server(home / "data", "dev", *folders) as started:
            yield started
            assert "Traceback" not in started.log


@contextlib.contextmanager
def directly(command):
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True) as process:

        def ask(message):
            print(json.dumps(message), file=process.stdin, flush=True)
            replies = map(json.loads, process.stdout)
            return "id" in message and next(each for each in replies if each.get("id") == message["id"])

        try:
            ask(greeting(**CAPABILITIES))
            ask(notification("notifications/initialized"))
            yield ask
        finally:
            process.kill()


def call(tool, **arguments):
    return request("tools/call", name=tool, arguments=arguments)


def requests_for(name, home):
    lists = [request(f"{kind}/list") for kind in ("prompts", "resources", "resources/templates")]
    prompt = {"type": "ref/prompt", "name": "completable-prompt"}
    return {
        "everything": [
            *lists,
            call("echo", message="héllo\n😀"),
            call("get-sum", a=0.1, b=2),
            call("get-tiny-image"),
            call("get-annotated-message", messageType="error", includeImage=True),
            call("get-resource-links", count=2),
            call("get-structured-content", location="Chicago"),
            request("resources/read", uri="demo://resource/static/document/architecture.md"),
            request("resources/read", uri="demo://nothing"),
            request("prompts/get", name="args-prompt", arguments={"city": "Oslo"}),
            request("completion/complete", ref=prompt, argument={"name": "department", "value": "S"}),
        ],
        "files": [call("read_text_file", path=f"{home}/{file}") for file in ("a.txt", "missing.txt")],
        "git": [call("git_status", repo_path=str(home)), call("git_show", repo_path=str(home), revision="none")],
        "fast": [
            *lists,
            call("add", a=2**70, b=1),
            call("fail"),
            request("resources/read", uri="notes://monday"),
            request("prompts/get", name="review", arguments={"code": "x = 1"}),
        ],
    }[name]


def answer_in(reply):
    """Less the hints on caching, which are Toolpane's own."""
    return reply.get("error") or {k: v for k, v in reply["result"].items() if k not in ("ttlMs", "cacheScope")}


@pytest.mark.parametrize("name", ["everything", "files", "git", "fast"])
def test_each_answer_equals_the_direct_one(server, commands, name):
    home, command = commands[0], commands[1][name]
    asked = requests_for(name, home)
    with directly(command) as ask:
        expected = [answer_in(ask(each)) for each in asked]
        tools = ask(request("tools/list"))["result"]["tools"]
    assert tools
    for app in (name, f"{name}-http", f"{name}-sse") if name == "everything" else (name,):
        session = Session(server, app)
        assert session.result(request("tools/list"))["tools"][:-1] == tools
        assert [answer_in(list(messages(session.post(each)))[-1]) for each in asked] == expected


@pytest.mark.parametrize("app", ["fast", "fast-http"])
def test_the_callers_revision_may_differ_from_the_servers(server, app):
    assert server.client(app).call("add", a=1, b=2)["structuredContent"] == {"result": 3}
    old = Session(server, app, "2025-03-26")
    assert text_of(old.result(call("add", a=1, b=2))) == "3" and old.greeted["instructions"] == "Adds and greets."
    assert old.result(request("resources/read", uri="notes://today"))["contents"][0]["text"] == "Nothing on today."


@pytest.mark.parametrize("app", ["everything", "everything-http", "everything-sse"])
def test_progress_arrives_before_the_result(server, app):
    message = call("trigger-long-running-operation", duration=0.2, steps=2)
    message["params"]["_meta"] = {"progressToken": "mine"}
    first, *_, last = messages(Session(server, app).post(message))
    assert first["params"] == {"progressToken": "mine", "progress": 1, "total": 2} and "result" in last


def test_a_question_of_a_2025_server_reaches_a_2026_client(server):
    client = server.client("fast", **CAPABILITIES)
    asked = client.call("greet")
    [(key, question)] = asked["inputRequests"].items()
    assert question["params"]["message"] == "Who are you?"
    responses = {key: {"action": "accept", "content": {"value": "Ada"}}}
    done = client.result("tools/call", name="greet", inputResponses=responses, requestState=asked["requestState"])
    assert done["structuredContent"] == {"result": "Hello, Ada."}


def test_a_client_with_no_prompts_gets_a_link_that_breaks_no_output_schema(server):
    waiting = server.client("fast").call("greet")
    assert "/asks/" in text_of(waiting) and waiting["isError"] and "structuredContent" not in waiting


def test_a_subscriber_hears_of_a_resources_change(server):
    session, uri = Session(server, "everything-http"), "demo://resource/dynamic/text/1"
    assert session.greeted["capabilities"]["resources"] == {"subscribe": True}
    with session.stream() as heard:
        session.result(request("resources/subscribe", uri=uri))
        session.result(call("toggle-subscriber-updates"))
        assert next(heard) == notification("notifications/resources/updated", uri=uri)
