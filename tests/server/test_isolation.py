"""One app cannot take the others down. `python -m faults --only isolation` does the same at full size."""

import time

import psutil
import pytest

from tests.server import unruly
from tests.server.unruly import USER
from tests.servers import Server, eventually, text_of, write_files

FRAGILE = """
    import os, time
    from toolpane import App

    app = App({name!r})
    while os.path.exists({stall!r}):
        time.sleep(0.02)
    if os.path.exists({gone!r}):
        import a_package_that_is_gone

    @app.tool(verb="GET")
    async def ping():
        "Answer."
        return "pong"

    @app.tool(approval="caller")
    async def pay(order: int):
        "Answer once approved."
        return "paid"
"""
IMPATIENT = """
from toolpane.access import stored
from toolpane.installs import versions
from toolpane.server import unloading
stored.PAGE_LOAD_SECONDS = versions.RETRY_SECONDS = versions.KEEP_FILES_SECONDS = 0.5
unloading.LOOK_SECONDS = unloading.SETTLE_SECONDS = 0.1
"""


@pytest.fixture(scope="module")
def arranged(tmp_path_factory):
    return unruly.arrange(tmp_path_factory.mktemp("unruly"))


@pytest.fixture(scope="module")
def setup(arranged):
    return arranged[0]


@pytest.fixture(scope="module")
def server(setup):
    with Server(setup.data, "serve", call_seconds=4, lease_seconds=1).patch(IMPATIENT) as server:
        unruly.sign_in(server)
        yield server


@pytest.fixture
def client(server, arranged):
    return server.client("unruly", arranged[1])


def test_an_app_that_fails_or_stalls_on_import_fails_alone_and_by_name(server, setup, tmp_path):
    stall, gone, clients = tmp_path / "stall", tmp_path / "gone", {}
    for name, faults in {"broken": ("", gone), "slow": (stall, "")}.items():
        source = FRAGILE.format(name=name, stall=str(faults[0]), gone=str(faults[1]))
        setup.install(write_files(tmp_path / name, {"app.py": source}), "acme", expose=True)
        clients[name] = server.client(name, setup.token(USER, "acme", name))
    stall.touch()
    gone.touch()
    callback = "http://127.0.0.1:5555/callback"
    client_id = server.http.post("/register", json={"redirect_uris": [callback]}).json()["client_id"]
    consent = (
        f"/authorize?client_id={client_id}&response_type=code&code_challenge_method=S256&code_challenge={'a' * 43}"
    )

    for path in ("/sites/acme/chat", "/account", "/studio", consent):
        assert server.http.get(path, follow_redirects=True).status_code == 200, path
    eventually(lambda: "unruly" in server.http.get(consent).text)
    for refusal in (
        clients["broken"].send("tools/list"),
        server.http.get(f"{consent}&resource={server.url}/mcp/broken"),
    ):
        assert (refusal.status_code, "no longer loads" in refusal.text) == (503, True)
        assert "broken" in refusal.text and "a_package" not in refusal.text
    assert "a_package_that_is_gone" in server.http.get("/admin/sites/acme/apps/broken").text

    stall.unlink()
    gone.unlink()
    assert text_of(clients["slow"].call("ping")) == "pong"
    eventually(lambda: clients["broken"].send("tools/list").is_success)


def test_the_asks_of_an_app_that_no_longer_loads_can_be_rejected_and_withdrawn(server, setup, tmp_path):
    def press(ask, button):
        return server.http.post(f"/asks/{ask['id']}/answer", json={"componentId": button})

    def install(gone):
        source = FRAGILE.format(name="shop", stall="", gone=str(gone))
        setup.install(write_files(tmp_path / "shop", {"app.py": source}), "acme", expose=True)

    install(gone := tmp_path / "gone")
    client = server.client("shop", setup.token(USER, "acme", "shop"))
    rejected, withdrawn, approved = (client.ask("pay", order=order) for order in range(3))
    gone.touch()
    server.restart()
    assert press(rejected, "reject").json()["label"] == "Rejected"
    assert server.http.post(f"/asks/{withdrawn['id']}/cancel", json={}).json()["status"] == "cancelled"
    assert press(approved, "approve").status_code == 503
    install("")
    eventually(lambda: press(approved, "approve").is_success)
    assert client.wait(approved)["result"].startswith("It did not run. The earlier version of `shop` that asked")


def test_sys_exit_in_a_handlers_own_task_is_a_tool_error(client):
    before = text_of(client.call("pid"))
    assert client.call("leave")["isError"]
    assert text_of(client.call("pid")) == before


def test_a_call_that_ends_its_worker_reads_as_interrupted_and_another_worker_serves(client, setup):
    before = text_of(client.call("pid"))
    unruly.call_fatally(client, "die")
    assert text_of(client.call("pid")) != before
    (record,) = eventually(lambda: setup.audit(target="die", kind="calls"))
    assert (record.outcome, record.actor, record.app) == ("interrupted", USER, "unruly")


def test_an_approved_call_whose_worker_dies_is_audited_as_interrupted(server, client, setup, tmp_path):
    unruly.approve(server, ask := client.ask("pay", ledger=str(tmp_path / "ledger"), gate=str(tmp_path / "gate")))
    eventually((tmp_path / "ledger").exists)
    unruly.call_fatally(client, "die")
    assert client.wait(ask)["status"] == "interrupted"
    assert [each.ask_id for each in setup.audit(target="pay", outcome="interrupted")] == [ask["id"]]


def test_a_worker_that_lacks_the_key_logs_why_and_starts_once_it_is_back(server, client, setup, tmp_path):
    key = setup.data / "server/secret.key"
    kept, logged = key.rename(tmp_path / "key"), len(server.log)
    try:
        server.workers()[0].kill()
        eventually(lambda: "a key that this server lacks" in server.log, 60)
    finally:
        kept.rename(key)
    assert not client.call("pid")["isError"]
    assert all(line.startswith('{"at":') for line in server.log[logged:].splitlines())


def test_a_spinning_handler_is_named_and_its_worker_replaced(server, client):
    unruly.call_fatally(client, "spin")
    assert "`spin` of the app `unruly` (app.py:" in server.log and "blocked the event loop for 3 s" in server.log
    assert not client.call("pid")["isError"]


def holding(process, path):
    return sum(file.path == str(path) for file in process.open_files())


def test_an_old_version_is_unloaded_once_its_last_ask_has_ended(server, setup, tmp_path):
    held, (worker,), unpacked = tmp_path / "held", server.workers(), setup.data / "server/versions"
    before = set(unpacked.iterdir())
    for version in range(3):
        setup.install(write_files(tmp_path / "heavy", unruly.heavy(version, held)), "acme", expose=True)
        client = server.client("heavy", setup.token(USER, "acme", "heavy"))
        eventually(lambda: client.call("version")["structuredContent"] == {"version": version})  # noqa: B023
        if version == 0:
            ask = client.ask("later")
    eventually(lambda: holding(worker, held) == 2)
    unruly.approve(server, ask)
    assert client.wait(ask)["result"] == "v0"
    eventually(lambda: holding(worker, held) == 1)
    setup.uninstall("heavy", "acme")
    eventually(lambda: holding(worker, held) == 0 and set(unpacked.iterdir()) <= before)


@pytest.mark.parametrize("is_modern", [True, False])
def test_an_open_stream_keeps_no_old_version_loaded(server, setup, tmp_path, is_modern):
    held, (worker,) = tmp_path / "held", server.workers()
    setup.install(write_files(tmp_path / "heavy", unruly.heavy(0, held)), "acme", expose=True)
    client = server.client("heavy", setup.token(USER, "acme", "heavy"))
    body, headers = client.request("subscriptions/listen")
    if not is_modern:
        body, headers = None, {"authorization": headers["authorization"]}
        hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-11-25"}}
        headers["mcp-session-id"] = server.http.post(client.path, json=hello, headers=headers).headers["mcp-session-id"]
    headers["accept"] = "application/json, text/event-stream"
    with server.http.stream("POST" if is_modern else "GET", client.path, json=body, headers=headers) as stream:
        assert stream.status_code == 200 and holding(worker, held) == 1
        setup.install(write_files(tmp_path / "heavy", unruly.heavy(1, tmp_path / "next")), "acme", expose=True)
        eventually(lambda: (holding(worker, held), holding(worker, tmp_path / "next")) == (0, 1))
    setup.uninstall("heavy", "acme")


def test_a_save_under_dev_unloads_the_one_before(tmp_path):
    held = tmp_path / "held"
    folder = write_files(tmp_path / "heavy", unruly.heavy(0, held))
    with Server(tmp_path / "data", "dev", folder) as server:
        for version in (1, 2):
            write_files(folder, unruly.heavy(version, held))
            eventually(lambda: saved(server, version))  # noqa: B023
        eventually(lambda: holding(psutil.Process(server.process.pid), held) == 1)


def saved(server, version):
    return server.client("heavy").call("version")["structuredContent"] == {"version": version}


@pytest.fixture(scope="module")
def nodes(new_data):
    """Two servers on one database. The second's clock is 20 seconds ahead."""
    setup, token = unruly.arrange(new_data())
    settings = {"lease_seconds": 1, "calls_per_minute": 100}
    with (
        Server(setup.data, "serve", **settings) as first,
        Server(setup.data, "serve", **settings).patch(unruly.CLOCK_AHEAD) as second,
    ):
        yield setup, token, first, second


def test_work_outlasts_a_blocked_loop_and_another_nodes_clock(nodes, tmp_path):
    setup, token, first, second = nodes
    assert unruly.outlast_a_block(first, second, token, tmp_path, 2.5) == ({"running"}, "answered", "Done.", 2)
    assert [each.outcome for each in setup.audit(target="work", kind="calls")] == ["ok"]


def test_the_call_limit_holds_for_all_workers_together(nodes):
    setup, _, *servers = nodes
    setup.user("flooder@example.com", "acme")
    token = setup.token("flooder@example.com", "acme", "unruly")
    clients, started = [server.client("unruly", token) for server in servers], time.monotonic()
    served = sum(not client.call("pid")["isError"] for client in clients * 100)
    earned_meanwhile = (time.monotonic() - started) * 100 / 60
    assert 100 <= served <= 140 + 2 * earned_meanwhile
