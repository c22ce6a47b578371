import json
from contextlib import closing
from http.client import HTTPConnection

import httpx2
import pytest

from tests.mcp.wire import PROTOCOL, Stdio, call, greeting, notification, request
from tests.servers import eventually, text_of


@pytest.fixture(scope="module")
def stdio(tmp_path_factory):
    with Stdio(tmp_path_factory.mktemp("stdio"), PROTOCOL / "probe") as started:
        assert started.ask(greeting("2025-03-26"))["result"]["serverInfo"]["name"] == "probe"
        yield started


def assert_silent(stdio):
    ping = request("ping")
    assert stdio.ask(ping) == {"jsonrpc": "2.0", "id": ping["id"], "result": {}}


def test_an_app_can_neither_print_into_the_protocol_nor_read_from_it(stdio):
    assert text_of(stdio.ask(call("chatter"))["result"]) == "Read ''."
    for line in ("while loading", "by print", "to the descriptor", "by a child"):
        assert f"Printed {line}." in stdio.log


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"{", "Parse error"),
        (b"{}", "Invalid request"),
        (b"[" * 9999 + b"]" * 9999, "100 levels"),
        (b"x" * 11_000_000, "5,000,000"),
    ],
    ids=["not JSON", "not a request", "deep", "long"],
)
def test_a_bad_line_gets_one_error(stdio, line, cause):
    assert cause in stdio.ask(line)["error"]["message"]
    assert_silent(stdio)


def test_a_notification_or_a_response_gets_no_reply_even_if_it_is_wrong(stdio):
    stdio.send(b"\r")
    stdio.send(notification("notifications/cancelled", requestId=[]))
    stdio.send(notification("notifications/cancelled", requestId="nobody"))
    stdio.send({"jsonrpc": "2.0", "id": None, "error": {"code": -32700, "message": "Parse error"}})
    stdio.send({"jsonrpc": "2.0", "id": "never asked", "result": {"action": "accept"}})
    assert_silent(stdio)


def test_a_batch_gets_one_line(stdio):
    replies = stdio.ask([call("give", value="a"), notification("unknown"), call("give", value="b")])
    assert [text_of(reply["result"]) for reply in replies] == ["a", "b"]


@pytest.mark.parametrize("tool", ["count_sync", "count_async"])
def test_progress_comes_before_the_result(stdio, tool):
    stdio.send(request("tools/call", name=tool, _meta={"progressToken": "p"}))
    assert [stdio.read()["params"]["progress"] for _ in range(3)] == [1, 2, 3]
    assert text_of(stdio.read()["result"]) == "Counted."


@pytest.mark.parametrize("era", ["2026", "2025"])
def test_a_cancelled_call_stops_and_gets_no_reply(stdio, probe, tmp_path, era):
    message = call("linger", folder=str(tmp_path))
    message = probe.request("tools/call", **message["params"])[0] if era == "2026" else message
    stdio.send(message)
    eventually((tmp_path / "started").exists)
    assert_silent(stdio)
    stdio.send(notification("notifications/cancelled", requestId=message["id"]))
    eventually((tmp_path / "cancelled").exists)
    assert_silent(stdio)


def test_a_cancelled_thread_is_no_longer_heard(stdio, tmp_path):
    message = call("linger_sync", folder=str(tmp_path))
    message["params"]["_meta"] = {"progressToken": "p"}
    stdio.send(message)
    eventually((tmp_path / "started").exists)
    stdio.send(notification("notifications/cancelled", requestId=message["id"]))
    assert_silent(stdio)
    assert_silent(stdio)
    (tmp_path / "release").touch()
    eventually((tmp_path / "finished").exists)
    assert_silent(stdio)


def test_sigterm_ends_it_even_with_a_stuck_thread(tmp_path):
    with Stdio(tmp_path, PROTOCOL / "probe") as stdio:
        stuck = call("linger_sync", folder=str(tmp_path))
        stdio.send(stuck)
        eventually((tmp_path / "started").exists)
        stdio.send(notification("notifications/cancelled", requestId=stuck["id"]))
        assert_silent(stdio)
        stdio.process.terminate()
        assert stdio.process.wait(15) == 0
        assert stdio.log == "Printed while loading.\n"


def test_an_ask_outlives_the_process_and_is_answered_on_its_loopback_page(tmp_path):
    with Stdio(tmp_path, PROTOCOL / "booking") as stdio:
        # What is under way when the input ends is still answered.
        stdio.send(call("book", tag="t"))
        stdio.process.stdin.close()
        ask = stdio.read()["result"]["_meta"]["toolpane/ask"]
        assert (stdio.process.wait(15), stdio.log) == (0, "")
    assert ask["url"].startswith("http://127.0.0.1:")

    with Stdio(tmp_path, PROTOCOL / "booking") as stdio, httpx2.Client(trust_env=False, timeout=20) as http:
        stdio.ask(greeting(elicitation={}))
        stdio.send(call("wait_for_answer", id=ask["id"]))
        assert "Book a room" in http.get(ask["url"]).text
        assert http.get(ask["url"], headers={"host": "example.com"}).status_code == 403
        components = http.get(ask["url"] + "/view").json()["surface"]["components"]
        button = next(each["id"] for each in components if each["component"] == "Button")
        booking = {"purpose": "tea", "room": "Attic", "seats": 2}
        http.post(ask["url"] + "/answer", json={"componentId": button, "dataModel": booking}).raise_for_status()
        assert stdio.read()["result"]["structuredContent"]["result"] == "Attic is booked for tea, with 2 seats."

        prompt = stdio.ask(call("book", tag="u"))
        reply = stdio.ask({"jsonrpc": "2.0", "id": prompt["id"], "result": {"action": "accept", "content": booking}})
        assert reply["result"]["structuredContent"]["result"] == "Attic is booked for tea, with 2 seats."

        # Neither a wait nor a browser's open connection holds up the exit.
        stdio.send(call("wait_for_answer", id=stdio.ask(call("set_lock"))["result"]["structuredContent"]["ask"]["id"]))
        stdio.process.stdin.close()
        assert json.loads(text_of(stdio.read()["result"]))["status"] == "pending"
        assert (stdio.process.wait(15), stdio.log) == (0, "")


def test_an_open_ask_page_gets_its_reply_before_the_exit(tmp_path):
    with Stdio(tmp_path, PROTOCOL / "booking") as stdio, httpx2.Client(trust_env=False, timeout=20) as http:
        url = httpx2.URL(stdio.ask(call("book", tag="t"))["result"]["_meta"]["toolpane/ask"]["url"] + "/view")
        seen = http.get(url).json()["revision"]
        with closing(HTTPConnection(url.host, url.port, timeout=20)) as held:
            held.request("GET", f"{url.path}?seen={seen}")
            http.get(url)  # by its reply, the server has read the request before it
            stdio.process.stdin.close()
            assert json.load(held.getresponse())["status"] == "pending"
        assert (stdio.process.wait(15), stdio.log) == (0, "")
