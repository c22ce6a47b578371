"""Apps and users that misbehave, each on a server of its own whose memory is capped. Each drill returns its figures."""

import json
import os
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.postgres import Cluster
from tests.server import unruly
from tests.server.unruly import USER
from tests.servers import Server, eventually, text_of, write_files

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
        time.sleep(1)  # for it to begin following saves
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


DRILLS = [
    slow_import,
    blocked_loop_and_skewed_clock,
    wedged_workers,
    hung_threads,
    node_flood,
    upgrades,
    saves,
    call_limit,
]


def run(drills=DRILLS):
    """Returns whether every drill passed."""
    os.environ["PATH"] += os.pathsep + str(Path(__file__).parents[1] / "node_modules/.bin")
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
