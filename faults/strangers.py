"""`python -m faults.strangers`: floods of anonymous requests, and a large restore, against a server with little memory.

It starts its own server on loopback, and exits with 1 if a member was kept out or a limit did not hold.
"""

import resource
import socket
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx2

from faults.isolation import peak_megabytes
from tests.people import MEMBER, new_address, organisation, sign_in
from tests.postgres import Cluster
from tests.servers import APPS, eventually, text_of, toolpane
from toolpane.store.audit import Record, append

MEMORY_CAP, FILE_CAP = 500_000_000, 1024


def post(path, length):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()


def timed(action, *arguments):
    started = time.monotonic()
    return action(*arguments), time.monotonic() - started


def hold(org, requests):
    """Send each request on a connection of its own, and never finish it."""
    (process,) = org.server.workers()
    files = process.num_fds()
    with ExitStack() as stack:
        for request in requests:
            with suppress(OSError):
                stack.enter_context(socket.create_connection(("127.0.0.1", org.server.port), 10)).sendall(request)
        _, waited = timed(eventually, lambda: _signs_in(org), 30)
        _, held = timed(eventually, lambda: process.num_fds() < files + 10, 100)
    return f"a member signed in within {waited:.1f} s; all were closed after {waited + held:.0f} s"


def _signs_in(org):
    with suppress(httpx2.TransportError):
        return sign_in(org.browser(), MEMBER).status_code == 303


def large_bodies(org):
    paths = ["/register", "/token", "/login", "/widget/token"] * 25
    return hold(org, (post(path, 5_000_000) + b"x" * 4_900_000 for path in paths))


def public_endpoint(org):
    app = org.setup.install(APPS / "office-workspace", "other")
    org.setup.expose(app, "other", "/jobs/:id", public=True)
    path = f"/sites/other/v2/workspaces/slug:{app}/webhooks/jobs/1"
    eventually(lambda: org.http.get(path).status_code == 200)
    return hold(org, [post(path, 5_000_000) + b"x" * 4_900_000] * 100)


def small_bodies(org):
    return hold(org, [post("/login", 100) + b"x"] * 1100)


def long_heads(org):
    return hold(org, [b"GET / HTTP/1.1\r\nA: " + b"x" * 490_000] * 900)


def unknown_addresses(org):
    known, stop = org.browser(), threading.Event()
    sign_in(known, MEMBER)

    def guess(browser):
        while not stop.is_set():
            replies.append(sign_in(browser, new_address()).status_code)

    with ThreadPoolExecutor(60) as pool:
        replies = []
        pool.map(guess, [org.browser() for _ in range(60)])
        try:
            eventually(lambda: len(replies) > 20)
            (old, old_wait), (new, new_wait) = (timed(sign_in, each, MEMBER) for each in (known, org.browser()))
        finally:
            stop.set()
    assert (old.status_code, new.status_code) == (303, 303), "the member was kept out"
    return f"a member signed in within {old_wait:.1f} s from her usual browser, and {new_wait:.1f} s from a new one"


def registrations(org):
    member, early = org.browser(MEMBER), org.register()
    with ThreadPoolExecutor(8) as pool:
        _, seconds = timed(list, pool.map(lambda _: org.register(), range(6100)))
    assert all(org.accepts(each.connect(member)["access_token"]) for each in (early, org.register()))
    return f"6,100 in {seconds:.0f} s; clients from before and after both connected"


def restore(org):
    app, file = org.setup.install(APPS / "office", "acme", expose=True), org.setup.data / "backup.db"
    client, calls = org.server.client(app, org.setup.token(MEMBER, "acme", app)), []
    org.setup.write(append, *[Record(time.time(), None, MEMBER, "mcp", "call", detail="x" * 300)] * 380_000)
    assert toolpane(org.setup.data, "backup", file).returncode == 0
    with ThreadPoolExecutor(1) as pool:
        restoring = pool.submit(timed, toolpane, org.setup.data, "restore", file, "--replace")
        while not restoring.done():
            calls.append(timed(lambda: client.send("tools/call", name="count").json()))
            time.sleep(0.1)
    done, seconds = restoring.result()
    told = Counter(_failure_in(reply) for reply, _ in calls)
    assert done.returncode == 0 and all("restor" in each for each in told if each), (done.stderr, told)
    assert not client.call("count")["isError"]
    slowest = max(waited for _, waited in calls)
    return f"{file.stat().st_size / 1e6:.0f} MB in {seconds:.0f} s; no write waited over {slowest:.1f} s; {dict(told)}"


def _failure_in(reply):
    return reply["error"]["message"] if "error" in reply else reply["result"]["isError"] and text_of(reply["result"])


@contextmanager
def capped(database):
    with ExitStack() as stack:
        data = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="toolpane-faults-")))
        if database == "postgres":
            stack.callback((cluster := Cluster()).remove)
            cluster.create(fsync=True).attach(data)
        org = stack.enter_context(organisation(data))
        (worker,) = org.server.workers()
        resource.prlimit(worker.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        resource.prlimit(worker.pid, resource.RLIMIT_NOFILE, (FILE_CAP, FILE_CAP))
        yield org, worker


def run(scenario, database):
    with capped(database) as (org, worker):
        try:
            figures, passed = scenario(org), True
        except (AssertionError, httpx2.TransportError) as error:
            figures, passed = f"FAILED: {error}", False
        peak = peak_megabytes(worker)
    print(f"{scenario.__name__} on {database}: peak {peak} MB; {figures}", flush=True)
    return passed


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    floods = [large_bodies, public_endpoint, small_bodies, long_heads, unknown_addresses, registrations]
    runs = [*((each, "sqlite") for each in floods), (restore, "sqlite"), (restore, "postgres")]
    passed = [run(*each) for each in runs if not sys.argv[1:] or each[0].__name__ in sys.argv[1:]]
    sys.exit(not all(passed))
