import json

import pytest

from tests.mcp.wire import BOTH, LEGACY, PROTOCOL, Session, call, greeting, messages, notification, request
from tests.servers import MODERN, Server, text_of

JSON, STREAM = "application/json", "text/event-stream"


@pytest.mark.parametrize("era", ["2026", "2025"])
@pytest.mark.parametrize(
    ("accept", "quiet", "with_progress"),
    [
        (JSON, JSON, JSON),
        (STREAM, STREAM, STREAM),
        ("Text/Event-Stream", STREAM, STREAM),
        (BOTH, JSON, STREAM),
        (f"{STREAM}, */*;q=0.1", JSON, STREAM),
        ("*/*", JSON, JSON),
        (None, JSON, JSON),
    ],
)
def test_the_reply_takes_a_form_that_the_client_accepts(server, probe, era, accept, quiet, with_progress):
    for meta, expected in [({}, quiet), ({"progressToken": 1}, with_progress)]:
        params = {"name": "count_async", "_meta": meta}
        body, headers = (
            probe.request("tools/call", **params) if era == "2026" else (request("tools/call", **params), {})
        )
        sent = server.http.build_request("POST", probe.path, json=body, headers=headers | {"accept": accept or ""})
        if accept is None:
            del sent.headers["accept"]
        reply = server.http.send(sent)
        assert reply.headers["content-type"] == expected
        assert text_of(list(messages(reply))[-1]["result"]) == "Counted."


@pytest.mark.parametrize("slash", ["", "/"])
@pytest.mark.parametrize(
    ("path", "app"),
    [
        ("/mcp/pantry", "pantry"),
        ("/forge/0b6f3a1e-52c4-4d0a-9a55-7c1d2e3f4a5b", "pantry"),
        ("/forge/0B6F3A1E-52C4-4D0A-9A55-7C1D2E3F4A5B", "pantry"),
        ("/v2/workspaces/slug:pantry/webhooks/mcp", "pantry"),
        ("/v2/workspaces/slug:garden/webhooks/mcp", "garden"),
        ("/v2/workspaces/slug%3Agarden/webhooks/mcp", "garden"),
    ],
)
def test_each_url_reaches_the_same_endpoint_without_a_redirect(server, path, app, slash):
    client = server.client(app)
    expected = client.tools()
    client.path = path + slash
    assert client.tools() == expected


@pytest.mark.parametrize("path", ["/mcp/nothing", "/forge/nothing", "/v2/workspaces/slug:garden/webhooks/v2/mcp"])
def test_a_url_of_no_app_says_so(server, path):
    reply = server.http.post(path, json=greeting())
    assert reply.status_code == 404
    assert f"No app answers at {path}" in reply.json()["error"]["message"]


def test_a_browser_may_send_its_headers_and_read_ours(server):
    origin, wanted = {"origin": "http://localhost:6274"}, "authorization, mcp-method, mcp-param-region"
    asked = server.http.options("/mcp/probe", headers=origin | {"access-control-request-headers": wanted})
    assert asked.is_success
    assert asked.headers["access-control-allow-headers"] == wanted
    assert "POST" in asked.headers["access-control-allow-methods"]
    for reply in (asked, server.http.post("/mcp/probe", content="{", headers=origin)):
        assert reply.headers["access-control-allow-origin"] == "*"
        assert reply.headers["access-control-expose-headers"] == "WWW-Authenticate, Mcp-Session-Id"


@pytest.mark.parametrize("method", ["GET", "DELETE", "PUT"])
def test_other_methods_say_what_the_url_is_for(server, method):
    reply = server.http.request(method, "/mcp/probe", headers={"accept": BOTH})
    assert (reply.status_code, reply.headers["allow"]) == (405, "POST, OPTIONS")
    assert "Add its URL to an MCP client" in reply.text


@pytest.mark.parametrize(("asked", "agreed"), [*zip(LEGACY, LEGACY, strict=True), ("2024-11-05", LEGACY[0])])
def test_the_handshake_agrees_on_a_revision(server, asked, agreed):
    session = Session(server, "probe", asked)
    assert session.greeted["protocolVersion"] == agreed
    assert session.greeted["instructions"] == "Shows what reaches a handler."
    taken = session.post(notification("notifications/initialized"))
    assert (taken.status_code, taken.content, taken.headers.get("content-type")) == (202, b"", None)
    assert session.result(request("ping")) == {}


def test_an_unknown_revision_is_told_the_known_ones(server):
    reply = server.http.post("/mcp/probe", json=request("ping"), headers={"mcp-protocol-version": "2031-01-01"})
    assert (reply.status_code, reply.json()["error"]["data"]["supported"]) == (400, [MODERN, *LEGACY])


def test_a_2025_client_keeps_its_capabilities_on_another_worker_and_after_a_restart(server, tag):
    with Server(server.data, "dev", PROTOCOL / "booking") as other:
        moved, restarted = Session(server, "booking", elicitation={}), Session(other, "booking", elicitation={})
        other.kill()
        other.start()
        moved.server = other
        for session in (moved, restarted):
            with session.stream(call("book", tag=tag)) as heard:
                assert next(heard)["method"] == "elicitation/create"


def test_a_session_id_opens_only_unchanged_and_for_its_own_app(server):
    id = Session(server, "probe").headers["mcp-session-id"]
    for app, sent, status in [("probe", id, 200), ("pantry", id, 404), ("probe", "A" + id[1:], 404)]:
        for body in (request("ping"), [request("ping")]):
            assert server.http.post(f"/mcp/{app}", json=body, headers={"mcp-session-id": sent}).status_code == status


def test_2025_03_26_has_batches(server):
    session, quiet = Session(server, "probe", "2025-03-26"), notification("notifications/initialized")
    first, second = call("give", value="one"), request("no/such")
    given, unknown, invalid = session.post([first, quiet, second, notification("x", name=1), 7]).json()
    assert (given["id"], text_of(given["result"])) == (first["id"], "one")
    assert (unknown["id"], unknown["error"]["code"]) == (second["id"], -32601)
    assert (invalid["id"], invalid["error"]["code"]) == (None, -32600)
    assert session.post([quiet]).status_code == 202
    assert session.post([]).status_code == session.post([quiet] * 51).status_code == 400
    assert "only protocol 2025-03-26" in Session(server, "probe").post([first]).text


@pytest.mark.parametrize(
    ("body", "status", "code", "cause"),
    [
        (b"", 400, -32700, "Parse error"),
        (b'{"jsonrpc": "2.0", "id": 1', 400, -32700, "Parse error"),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "\xff"}', 400, -32700, "UTF-8"),
        (b'"ping"', 400, -32600, "Expected `object`"),
        (b'{"id": 1, "method": "ping"}', 400, -32600, "jsonrpc"),
        (b'{"jsonrpc": "2.0", "id": 1}', 400, -32600, "`method` is missing"),
        (b'{"jsonrpc": "2.0", "id": null, "method": "ping"}', 400, -32600, "$.id"),
        (json.dumps(request("tools/call", name="echo", arguments=[1])), 400, -32602, "arguments"),
        (json.dumps(request("tools/call", name="echo", arguments="[1]")), 200, -32602, "must be an object"),
        (json.dumps(request("tools/call")), 200, -32602, "`name`"),
        (json.dumps(call("/status")), 200, -32602, "`name`"),
        (json.dumps(call("ecko")), 200, -32602, "did you mean `echo`?"),
        (json.dumps(request("prompts/list")), 200, -32601, "prompts/list"),
        (json.dumps(call("give", value="deep")).replace('"deep"', "[" * 101 + "]" * 101), 400, -32700, "100 levels"),
        (b"[" * 1_000_000, 400, -32700, "100 levels"),
        (json.dumps(call("give", value="x" * 5_000_000)), 413, -32600, "5,000,000 bytes"),
    ],
    ids=lambda value: str(value)[:30].partition('"params')[0],
)
def test_bad_input_gets_its_cause_and_the_server_goes_on(server, probe, body, status, code, cause):
    reply = server.http.post("/mcp/probe", content=body)
    assert (reply.status_code, reply.json()["error"]["code"]) == (status, code)
    assert cause in reply.json()["error"]["message"]
    assert text_of(probe.call("give", value="still here")) == "still here"


def test_input_just_within_the_limits_is_served(probe):
    for value in (json.loads("[" * 90 + "]" * 90), ["x" * 4_900_000], [[]] * 1000):
        assert probe.call("give", value=value)["structuredContent"] == {"result": value}


@pytest.mark.parametrize(
    ("arguments", "header", "status"),
    [
        ({"region": "north"}, "north", 200),
        ({"region": "süd"}, "=?base64?c8O8ZA==?=", 200),
        ({"region": None}, None, 200),
        ({"region": "north"}, "south", 400),
        ({"region": "north"}, None, 400),
        ({}, "north", 400),
        ('{"region": "north"}', "north", 200),
        ('{"region": "north"}', None, 400),
    ],
)
def test_a_header_that_repeats_an_argument_must_agree_with_it(server, probe, arguments, header, status):
    body, headers = probe.request("tools/call", name="route", arguments=arguments)
    reply = server.http.post(probe.path, json=body, headers=headers | ({"mcp-param-region": header} if header else {}))
    assert reply.status_code == status
    assert reply.json().get("error", {}).get("code") == (None if status == 200 else -32020)
