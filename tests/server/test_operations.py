"""What an operator relies on: the log, the metrics, the limits and a gentle stop."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers import Server, eventually, text_of, write_files
from tests.sites.setup import Setup

APP = """
import asyncio, time
from pathlib import Path
from toolpane import App, Context

app = App("plant")

@app.tool(verb="GET")
async def ping():
    "Answer at once."
    return "pong"

@app.tool(verb="GET")
async def leak(context: Context, token: str):
    "Raise with a secret in the message."
    raise ValueError(f"bad key {await context.secrets.get('key')} for {token}")

@app.tool(verb="GET")
def hold(gate: str):
    "Keep a thread until a file exists."
    with Path(gate + ".started").open("a") as file:
        file.write(".")
    while not Path(gate).exists():
        time.sleep(0.02)
    return "released"
"""
SCRAPER = {"authorization": "Bearer scrape-me"}


@pytest.fixture(scope="module")
def setup(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    setup = Setup(folder / "data")
    setup.site("acme")
    setup.install(write_files(folder / "plant", {"app.py": APP}), "acme", expose=True)
    setup.install(write_files(folder / "other", {"app.py": APP.replace("plant", "other")}), "acme", expose=True)
    setup.secret("plant", "acme", "key", "s3cret-value")
    return setup


@pytest.fixture(scope="module")
def server(setup):
    with Server(setup.data, "serve", calls_per_minute=60) as server:
        yield server


def client_of(server, setup, name, app="plant"):
    setup.user(f"{name}@example.com", "acme")
    return server.client(app, setup.token(f"{name}@example.com", "acme", app))


def entries(server):
    return [json.loads(line) for line in server.log.splitlines() if line.startswith("{")]


def test_the_log_has_the_requests_id_and_no_secret_token_or_link(server, setup):
    client = client_of(server, setup, "logged")
    body, headers = client.request("tools/call", name="leak", arguments={"token": client.token})
    server.http.post(client.path, json=body, headers=headers | {"x-request-id": "from-proxy-7"})
    missing = server.http.get("/reset/one-time-link?code=one-time-code")
    by_request = {entry["request"]: entry for entry in entries(server)}
    assert "bad key [secret] for [token]" in by_request["from-proxy-7"]["traceback"]
    assert by_request[missing.headers["x-request-id"]]["route"] == "/reset/{token}"
    assert not any(text in json.dumps(entries(server)) for text in ("s3cret-value", client.token, "one-time-"))


def test_a_preflight_is_logged_only_if_it_fails(server):
    headers = {"origin": "https://client.example.com", "access-control-request-method": "POST"}
    replies = [server.http.options(path, headers=headers) for path in ("/token", "/nowhere")]
    assert [reply.is_success for reply in replies] == [True, False]
    logged = {entry["request"] for entry in entries(server)}
    assert [reply.headers["x-request-id"] in logged for reply in replies] == [False, True]


def test_metrics_need_their_token_and_count_the_calls_of_all_workers(setup):
    with Server(setup.data, "serve", "--workers", 2, metrics_token="scrape-me") as server:
        client = client_of(server, setup, "counted")
        with ThreadPoolExecutor(10) as pool:
            list(pool.map(lambda _: client.call("ping"), range(40)))
        client.send("tools/call", name="made-up-name")
        assert server.http.get("/metrics", headers={"authorization": f"Bearer {client.token}"}).status_code == 401
        counted = [
            'toolpane_call_seconds_bucket{app="plant",le="30.0"} 40.0',
            'toolpane_call_seconds_bucket{app="plant",le="+Inf"} 40.0',
            'toolpane_call_seconds_count{app="plant"} 40.0',
            'toolpane_call_seconds_sum{app="plant"} ',
            "# TYPE toolpane_call_seconds histogram",
            "toolpane_pending_asks 0.0",
            'toolpane_calls_total{app="plant",outcome="ok",tool="ping"} 40.0',
            'outcome="refused",tool=""} 1.0',
        ]
        eventually(lambda: all(line in server.http.get("/metrics", headers=SCRAPER).text for line in counted))
        assert "made-up-name" not in server.http.get("/metrics", headers=SCRAPER).text


def test_a_flooding_user_is_refused_and_audited_once_while_others_are_served(server, setup):
    flooder = client_of(server, setup, "flooder")
    texts = [text_of(flooder.call("ping")) for _ in range(120)]
    assert texts[:60] == ["pong"] * 60 and sum("TOOLPANE_CALLS_PER_MINUTE" in text for text in texts) > 30
    assert text_of(client_of(server, setup, "patient").call("ping")) == "pong"
    eventually(lambda: setup.audit(actor="patient@example.com"))
    assert len(setup.audit(actor="flooder@example.com", outcome="refused")) == 1


def test_an_app_that_has_used_all_its_threads_holds_up_no_other(server, setup, tmp_path):
    slow, other = client_of(server, setup, "slow"), client_of(server, setup, "quick", "other")
    gate, started = tmp_path / "gate", tmp_path / "gate.started"
    with ThreadPoolExecutor(40) as pool:
        held = [pool.submit(slow.call, "hold", gate=str(gate)) for _ in range(40)]
        eventually(lambda: started.exists() and len(started.read_text()) == 32)
        assert text_of(other.call("hold", gate=str(tmp_path))) == "released"
        gate.touch()
        assert {text_of(each.result()) for each in held} == {"released"}


def test_sigterm_lets_a_call_finish_and_flushes_its_record(setup, tmp_path):
    gate = tmp_path / "gate"
    with Server(setup.data, "serve") as server, ThreadPoolExecutor() as pool:
        call = pool.submit(client_of(server, setup, "drained").call, "hold", gate=str(gate))
        eventually((tmp_path / "gate.started").exists)
        server.process.terminate()
        eventually(lambda: not server._is_ready())
        gate.touch()
        assert (text_of(call.result()), server.process.wait()) == ("released", 0)
    assert [record.outcome for record in setup.audit(actor="drained@example.com")] == ["ok"]
