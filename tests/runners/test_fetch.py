import json
import threading
from email import message_from_bytes

import pytest

from tests.loopback import service
from tests.servers import APPS, Server, eventually

JSON = {"content-type": "application/json"}


@pytest.fixture
def outside():
    with service(lambda request: server.replies.get(request.path, (200, JSON, b'{"ok": true}'))) as server:
        server.replies = {}
        yield server


@pytest.fixture
def fetch(shop, outside):
    """Runs a `fetch` with the settings given. Returns its output, or `$error`."""
    names = ["url", "method", "headers", "query", "body", "multipart", "auth", "outputMode", "timeout"]
    settings = {name: f"{{{{arguments.{name}}}}}" for name in names} | {"output": "output"}
    attempt = {"do": [{"fetch": settings}], "catch": [{"set": {"name": "output", "value": "{{$error}}"}}]}
    client = shop(get=json.dumps({"do": [{"try": attempt}]}))
    return lambda path="/", **settings: client.call("get", **{"url": outside.url + path} | settings).value


def test_json_with_a_query_and_basic_auth(fetch, outside):
    query, auth = {"q": "a&b=é", "n": [1, 2], "no": None}, {"basic": {"user": "u", "password": "p"}}
    assert fetch("/x?v=1", method="put", query=query, auth=auth, body={"a": [1.0]}, headers={"X-N": 5}) == {"ok": True}
    [seen] = outside.requests
    assert (seen.command, seen.path, seen.body) == ("PUT", "/x?v=1&q=a%26b%3D%C3%A9&n=1&n=2", b'{"a":[1]}')
    assert [seen.headers[name] for name in ("authorization", "content-type", "x-n")] == [
        "Basic dTpw",
        "application/json",
        "5",
    ]


def test_the_content_type_decides_how_a_body_is_written(fetch, outside):
    fetch(method="POST", headers={"Content-Type": "application/x-www-form-urlencoded"}, body={"a": "b c", "d": True})
    fetch(method="POST", headers={"Content-Type": "text/xml"}, body="<a/>")
    assert [each.body for each in outside.requests] == [b"a=b+c&d=true", b"<a/>"]


@pytest.mark.parametrize("step", ["..", "%2e%2E"])
def test_a_value_in_a_url_cannot_leave_its_path(fetch, outside, step):
    assert "cannot hold `..`" in fetch(f"/orders/{step}/users")["message"]
    assert fetch("/compare/v1..v2?from=../x") == {"ok": True}
    assert [each.path for each in outside.requests] == ["/compare/v1..v2?from=../x"]


def test_multipart(fetch, outside):
    file = {"fieldname": "file", "value": "AP8=", "filename": "a.bin", "contentType": "image/png"}
    fetch(
        method="POST", multipart=[file, {"fieldname": "note", "value": "AP8="}, {"fieldname": "m", "value": {"a": 1}}]
    )
    [seen] = outside.requests
    parts = message_from_bytes(f"content-type: {seen.headers['content-type']}\n\n".encode() + seen.body).get_payload()
    assert [each.get_payload(decode=True) for each in parts] == [b"\0\xff", b"AP8=", b'{"a":1}']
    assert (parts[0].get_filename(), parts[0].get_content_type()) == ("a.bin", "image/png")


def test_output_modes(fetch, outside):
    outside.replies["/"] = (201, {"content-type": "text/plain; charset=latin-1", "X-Id": "7"}, b"\xe9")
    outside.replies["/sse"] = (200, {"content-type": "text/event-stream"}, b'data: {"n":1}\n\n: hi\n\ndata: end\n\n')
    detailed = fetch(outputMode="detailed_response")
    assert (detailed["status"], detailed["body"], detailed["headers"]["x-id"]) == (201, "é", "7")
    assert [fetch(outputMode=mode) for mode in ("body", "base64", "data_url")] == [
        "é",
        "6Q==",
        "data:text/plain;base64,6Q==",
    ]
    assert fetch("/sse")["body"] == [{"chunk": {"data": [{"n": 1}]}}, {"chunk": {"data": ["end"]}}]


def test_failures_can_be_caught(fetch, outside):
    outside.replies |= {"/gone": (410, JSON, b'{"why": "old"}'), "/big": (200, {}, bytes(10_000_001))}
    outside.replies |= {"/loop": (302, {"location": "/loop"}, b""), "/odd": (302, {"location": "http://[x"}, b"")}
    gone = fetch("/gone")
    assert (gone["name"], gone["details"]["status"], gone["details"]["body"]) == ("FetchError", 410, {"why": "old"})
    assert "over the limit of 10,000,000 bytes" in fetch("/big")["message"]
    assert "redirected more than 10 times" in fetch("/loop")["message"]
    assert fetch("/odd")["name"] == "FetchFailed"
    assert "not valid" in fetch(headers={"x-a": "1\r\nx-b: 2"})["message"]
    assert "must start with https://" in fetch(url="notes.txt")["message"]


def test_a_slow_server_times_out(fetch):
    release = threading.Event()
    with service(lambda request: (release.wait(10), (200, {}, b""))[1]) as slow:
        assert "did not answer within 0.05 seconds" in fetch(url=slow.url, timeout=0.05)["message"]
        release.set()


def test_a_redirect_takes_no_credential_to_another_host(fetch, outside):
    with service(lambda request: (200, {}, b"there")) as other:
        outside.replies = {"/": (307, {"location": "/next"}, b""), "/next": (302, {"location": other.url}, b"")}
        assert fetch(method="POST", body={}, headers={"x-api-key": "k"}) == "there"
    seen = [(each.command, each.headers["x-api-key"]) for each in outside.requests + other.requests]
    assert seen == [("POST", "k"), ("POST", "k"), ("GET", None)]


def test_a_url_without_a_host_runs_nothing(fetch, caplog):
    assert "failed" in fetch(url="/v2/workspaces/slug:shop/webhooks/get")
    assert "get.yml:1: `fetch`: a URL without a host is not supported" in caplog.text


def test_emit_errors_turns_a_status_into_an_event(shop, outside):
    outside.replies["/"] = (503, {}, b"later")
    client = shop(
        get="do: [fetch: {url: '{{arguments.url}}', emitErrors: true, output: output}]",
        note="when: {events: [prismeai.fetch.error]}\n"
        "do: [set: {name: global.n, value: '{{payload.response.status}}'}]",
        read="output: '{{global.n}}'",
    )
    assert client.call("get", url=outside.url).value == "later"
    assert eventually(lambda: client.call("read").value) == 503


def test_a_loader_follows_a_job_in_the_background(tmp_path):
    release = threading.Event()
    with (
        service(lambda _: (release.wait(20), (200, JSON, b'{"rows": [1, 2, 3]}'))[1]) as report,
        Server(tmp_path, "dev", APPS / "jobs") as dev,
    ):
        run = {"app": "jobs", "tool": "count_rows", "values": {"url": report.url}}
        started = dev.http.post("/workbench/call", json=run).json()
        assert started["warnings"] == []
        assert started["steps"][1].startswith("automations/count_rows.yml:3: set\n    user.job-")
        assert dev.client("jobs").wait({"id": started["ask"]}, 0)["status"] == "pending"
        release.set()
        assert "Counted 6 rows." in str(dev.client("jobs").wait({"id": started["ask"]})["result"])
    assert [each.path for each in report.requests] == ["/?page=1", "/?page=2"]
