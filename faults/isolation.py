"""Apps and users that misbehave, each on a server of its own whose memory is capped. Each drill returns its figures."""

import json
import os
import resource
import selectors
import socket
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from tests.postgres import Cluster
from tests.server import unruly
from tests.server.unruly import USER
from tests.servers import Server, eventually, text_of, write_files
from toolpane.accounts import people, sessions
from toolpane.sites.authority import OPERATOR

# For each process. It counts the 8 MB that each thread's stack may grow to.
CAP_MB = 768
TABLE_BYTES = 14_000_000
MAX_GROWTH_MB = 50

_CAP = f"import resource\nresource.setrlimit(resource.RLIMIT_DATA, ({CAP_MB * 2**20},) * 2)\n"
_SLOW = """
    import os, time
    from toolpane import App

    app = App("slow")
    time.sleep(40 * ("FAULTS_SLOW" in os.environ))

    @app.tool(verb="GET")
    async def ping():
        "Answer."
        return "pong"
"""
_SCRIPT = "export const rest = ({ seconds }) => new Promise((go) => setTimeout(go, seconds * 1000, 'Rested.'));"
# A long poll that ended in the middle of a measurement would add the cost of its last look.
_PATIENT = """
import functools
from toolpane.jobs.watch import Watches
Watches.open = functools.partialmethod(Watches.open, seconds=600)
"""


@contextmanager
def _serving(data, *arguments, patch="", **settings):
    with Server(data, *(arguments or ["serve"]), **settings).patch(_CAP + patch) as server:
        server.http.timeout = 120
        yield server


def _seconds(work):
    started = time.monotonic()
    work()
    return round(time.monotonic() - started, 2)


def _megabytes(process):
    return round(process.memory_info().rss / 1e6)


def peak_megabytes(process):
    kibibytes = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    return round(int(kibibytes) * 1024 / 1e6)


def slow_import(folder):
    setup, _ = unruly.arrange(folder / "data")
    setup.install(write_files(folder / "slow", {"app.py": _SLOW}), "acme", expose=True)
    token = setup.token(USER, "acme", "slow")
    with _serving(setup.data, patch="import os\nos.environ['FAULTS_SLOW'] = ''") as server:
        unruly.sign_in(server)
        pages = ["/sites/acme/chat", "/sites/acme/chat", "/account", "/studio"]
        waits = [
            _seconds(lambda page=page: server.http.get(page, follow_redirects=True).raise_for_status())
            for page in pages
        ]
        assert max(waits) < 10 and text_of(server.client("slow", token).call("ping")) == "pong"
        return {"seconds for the chat, again, /account and /studio": waits, "MB": _megabytes(*server.workers())}


def blocked_loop_and_skewed_clock(folder):
    cluster = Cluster()
    try:
        setup, token = unruly.arrange(cluster.create().attach(folder / "data"))
        with _serving(setup.data) as first, _serving(setup.data, patch=unruly.CLOCK_AHEAD) as second:
            outcome = unruly.outlast_a_block(first, second, token, folder, 22)
            assert outcome == ({"running"}, "answered", "Done.", 2), outcome
            assert not setup.audit(outcome="interrupted")
            return {"runs of two calls": outcome[-1], "MB": _megabytes(*first.workers())}
    finally:
        cluster.remove()


def wedged_workers(folder):
    setup, token = unruly.arrange(folder / "data")
    figures = {}
    with _serving(setup.data) as server, ThreadPoolExecutor() as threads:
        client = server.client("unruly", token)
        for tool, named in {"spin": "`spin` of the app `unruly`", "backtrack": "in backtrack", "die": "code 9"}.items():
            before, started = text_of(client.call("pid")), time.monotonic()
            call = threads.submit(unruly.call_fatally, client, tool)
            figures[f"{tool}: seconds until logged"] = _seconds(
                lambda named=named: eventually(lambda: named in server.log)
            )
            call.result()
            assert text_of(client.call("pid")) != before
            figures[f"{tool}: seconds until served again"] = round(time.monotonic() - started, 1)
        waited = _seconds(lambda: eventually(lambda: setup.audit(target="die", outcome="interrupted")))
        return figures | {
            "die: seconds more until audited": waited,
            "MB of the supervisor": _megabytes(psutil.Process(server.process.pid)),
        }


def hung_threads(folder):
    setup, token = unruly.arrange(folder / "data")
    with _serving(setup.data, call_seconds=1, calls_per_minute=10**6) as server, ThreadPoolExecutor(40) as threads:
        client, (worker,) = server.client("unruly", token), server.workers()
        client.call("pid")
        before = worker.num_threads()
        texts = list(threads.map(lambda _: text_of(client.call("hang")), range(600)))
        added, refused = worker.num_threads() - before, sum("threads are stuck" in each for each in texts)
        assert added <= 34 and refused > 500 and not client.call("pid")["isError"], (added, refused)
        return {"calls": len(texts), "refused at once": refused, "threads added": added, "MB": _megabytes(worker)}


def node_flood(folder):
    setup, _ = unruly.arrange(folder / "data")
    setup.user(other := "other@example.com", "acme")
    action = {"key": "rest", "function": "run", "actionVerb": "GET", "description": "Rest."}
    action["inputs"] = {"seconds": {"title": "Seconds", "type": "number", "required": True}}
    for name in "abc":
        modules = {"rovo:mcp": [{"key": name, "name": name, "tools": ["rest"]}], "action": [action]}
        modules["function"] = [{"key": "run", "handler": "index.rest"}]
        files = {"manifest.yml": json.dumps({"modules": modules}), "src/index.js": _SCRIPT}
        setup.install(write_files(folder / name, files), "acme", expose=True)
    with _serving(setup.data, call_seconds=15) as server, ThreadPoolExecutor(80) as threads:
        clients = {
            (user, app): server.client(app, setup.token(user, "acme", app)) for user in (USER, other) for app in "abc"
        }
        flood = [threads.submit(clients[USER, app].call, "rest", seconds=60) for app in "ab" * 40]
        (worker,) = server.workers()
        eventually(lambda: len(worker.children()) > 16)
        time.sleep(3)  # in which the flood would take the rest
        taken = sum(each.name() == "node" for each in worker.children())
        waits = [_seconds(lambda app=app: clients[other, app].call("rest", seconds=0)) for app in "abc"]
        assert taken <= 18 and max(waits) < 3 and not any(each.done() for each in flood), (taken, waits)
        return {
            "processes for the flood": taken,
            "seconds for another user, in a, b and c": waits,
            "MB": _megabytes(worker),
        }


def _await_version(client, version):
    eventually(lambda: client.call("version").get("structuredContent") == {"version": version})


def _settled(process, held, count):
    """A process's memory, once it has only so many versions' files open."""
    eventually(lambda: sum(file.path == str(held) for file in process.open_files()) == count, 90)
    return _megabytes(process)


def upgrades(folder):
    setup, _ = unruly.arrange(folder / "data")
    held, sizes = folder / "held", []
    with _serving(setup.data, calls_per_minute=10**6) as server:
        (worker,) = server.workers()
        for version in range(51):
            setup.install(write_files(folder / "heavy", unruly.heavy(version, held, TABLE_BYTES)), "acme", expose=True)
            _await_version(server.client("heavy", setup.token(USER, "acme", "heavy")), version)
            sizes.append(_megabytes(worker))
        last = _settled(worker, held, 1)
        setup.uninstall("heavy", "acme")
        # The allocator keeps the room of the few versions that were loaded at once, and uses it again.
        assert last - sizes[20] < MAX_GROWTH_MB, sizes
        return {
            "MB at first": sizes[0],
            "at most": max(sizes),
            "after 50": last,
            "uninstalled": _settled(worker, held, 0),
        }


def saves(folder):
    held, sizes = folder / "held", []
    app = write_files(folder / "heavy", unruly.heavy(0, held, TABLE_BYTES))
    with _serving(folder / "data", "dev", app) as server:
        for version in range(11):
            write_files(app, unruly.heavy(version, held, TABLE_BYTES))
            _await_version(server.client("heavy"), version)
            sizes.append(_settled(psutil.Process(server.process.pid), held, 1))
        assert sizes[-1] - sizes[0] < MAX_GROWTH_MB, sizes
        return {"MB at first": sizes[0], "after 10": sizes[-1]}


def call_limit(folder):
    setup, token = unruly.arrange(folder / "data")
    with _serving(setup.data) as a, _serving(setup.data) as b, _serving(setup.data) as c, _serving(setup.data) as d:
        clients, started = [server.client("unruly", token) for server in (a, b, c, d)], time.monotonic()
        served = sum(not client.call("pid")["isError"] for client in clients * 600)
        allowed = round(600 + (time.monotonic() - started) * 10)
        assert served < 1.5 * allowed, (served, allowed)
        return {"sent to four workers": 2400, "served": served, "one worker would serve": allowed}


def large_approvals(folder):
    setup, token = unruly.arrange(folder / "data")
    with _serving(setup.data) as server:
        client, (worker,), asks = server.client("unruly", token), server.workers(), []
        unruly.sign_in(server)
        figures = {"MB at first": _megabytes(worker)}
        while not (result := client.call("pay", ledger="x" * 4_800_000, gate=str(len(asks))))["isError"]:
            asks.append(result["_meta"]["toolpane/ask"])
            assert len(asks) < 50, "no call was refused"
        assert "limit of 100,000,000 bytes" in text_of(result), result
        for ask in asks:
            server.http.post(f"/asks/{ask['id']}/answer", json={"componentId": "reject"}).raise_for_status()
        figures |= {"held before the refusal": len(asks), "MB at most, until all were rejected": peak_megabytes(worker)}
        server.restart()  # or the room that those calls have freed would hide what the page takes
        (worker,) = server.workers()
        before, pages = peak_megabytes(worker), []
        waits = [_seconds(lambda: pages.append(server.http.get("/asks").text)) for _ in range(4)]
        assert all(ask["id"] in page for ask in asks for page in pages)
        assert peak_megabytes(worker) - before < MAX_GROWTH_MB, (before, peak_megabytes(worker))
        return figures | {
            "seconds for /asks": waits,
            "MB of a new worker": before,
            "after those": peak_megabytes(worker),
        }


def _cpu_when_idle(process):
    """The CPU seconds that a process has used, once a second passes in which it uses next to none."""
    while True:
        before = sum(process.cpu_times()[:2])
        time.sleep(1)
        if (after := sum(process.cpu_times()[:2])) - before < 0.03:
            return after


def idle_inboxes(folder):
    def add_member(connection, name, groups=()):
        user_id = people.add_person(connection, OPERATOR, site_id, f"{name}@example.com", "member", groups, None)
        return f"toolpane-session={sessions.start(connection, user_id, 'drill')}"

    def poll(cookie):
        seen = server.http.get("/asks/changes", headers={"cookie": cookie}).json()["revision"]
        inbox = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        inbox.sendall(f"GET /asks/changes?seen={seen} HTTP/1.1\r\nHost: localhost\r\nCookie: {cookie}\r\n\r\n".encode())
        inboxes.register(inbox, selectors.EVENT_READ, cookie)

    def milliseconds_for_each_ask(name, count=50):
        before = _cpu_when_idle(worker)
        for number in range(count):
            client.ask("work", ledger=name, gate=str(number))
            time.sleep(0.25)  # asks that came closer together could share one waking
        return round((_cpu_when_idle(worker) - before) * 1000 / count, 1)

    setup, token = unruly.arrange(folder / "data")
    site_id = setup.site_id("acme")
    approver = setup.write(add_member, "approver", ["finance"])
    bystanders = setup.write(lambda connection: [add_member(connection, f"member-{each}") for each in range(1000)])
    setup.approval("unruly", "acme", "work", "group:finance")
    with _serving(setup.data, patch=_PATIENT) as server, selectors.DefaultSelector() as inboxes, ExitStack() as stack:
        client, (worker,) = server.client("unruly", token), server.workers()
        milliseconds_for_each_ask("warming up", 1)
        alone = milliseconds_for_each_ask("alone")
        for cookie in [approver, *bystanders]:
            poll(cookie)
        watched = milliseconds_for_each_ask("watched")
        assert [key.data for key, _ in inboxes.select(0)] == [approver]
        assert watched < 3 * alone, (alone, watched)
        return {"ms of CPU for each ask, with no inbox open": alone, "with 1,000": watched, "MB": _megabytes(worker)}


DRILLS = [
    slow_import,
    blocked_loop_and_skewed_clock,
    wedged_workers,
    hung_threads,
    node_flood,
    upgrades,
    saves,
    call_limit,
    large_approvals,
    idle_inboxes,
]


def run(drills=DRILLS):
    """Returns whether every drill passed."""
    os.environ["PATH"] += os.pathsep + str(Path(__file__).parents[1] / "node_modules/.bin")
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    passed = True
    for drill in drills:
        with tempfile.TemporaryDirectory(prefix="toolpane-faults-") as folder:
            try:
                print(
                    f"{drill.__name__}: ok",
                    *(f"  {name}: {value}" for name, value in drill(Path(folder)).items()),
                    sep="\n",
                )
            except AssertionError:
                passed = False
                print(f"{drill.__name__}: FAILED", traceback.format_exc(), sep="\n")
        sys.stdout.flush()
    return passed
