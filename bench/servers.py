"""Starts the servers under test, on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

from tests.postgres import settings_of, use
from tests.sites.setup import Setup
from toolpane.accounts import sessions

ROOT = Path(__file__).parent.parent
APPS, PEERS = ROOT / "bench/apps", ROOT / "bench/peers"
TOOLPANE = [sys.executable, "-m", "toolpane"]
PYTHON_SDK = [sys.executable, "-m", "bench.peers.python_sdk"]
NODE_COLD_CALLS = 15_000
SITE, EMAIL = "bench", "load@example.com"


@dataclass(eq=False)
class Target:
    # The server, and a database server if it has one.
    processes: list
    port: int
    path: str = "/mcp"
    headers: str = ""
    # The calls that it takes before it is measured. Node compiles its code as it runs.
    cold_calls: int = 0
    # Only Toolpane has these: its data, and the header of a browser that is signed in.
    setup: Setup | None = None
    cookie: str = ""
    # The program behind a gateway, which may be its child and is not counted.
    behind: str = ""

    def cpu_seconds(self):
        if self.behind:
            own = [
                each for each in family(*self.processes) if each in self.processes or self.behind not in each.cmdline()
            ]
            return sum(sum(each.cpu_times()[:2]) for each in own)
        return cpu_seconds(*self.processes)


def family(*processes):
    return [each for process in processes for each in [process, *process.children(recursive=True)]]


def cpu_seconds(*processes):
    """User and system time of the processes and their descendants, living or not."""
    return sum(sum(each.cpu_times()[:4]) for each in family(*processes))


@contextmanager
def started(*command, **variables):
    """Runs the command with a free port as its last argument."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    log = tempfile.TemporaryFile("w+")  # noqa: SIM115
    # supergateway exits when its input ends.
    streams = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log}
    process = psutil.Popen([*command, str(port)], env=environment(**variables), cwd=ROOT, **streams)
    try:
        while not _listens(port):
            if process.poll() is not None:
                raise SystemExit(f"This did not start: {' '.join(map(str, command))}")
            time.sleep(0.05)
        yield Target([process], port)
    except BaseException:
        log.seek(0)
        print(log.read()[-2000:], file=sys.stderr)
        raise
    finally:
        process.terminate()
        process.wait()
        process.stdin.close()
        log.close()


def environment(**variables):
    """Without the caller's database, or settings that would have Python compile every module at every start."""
    return {
        name: value for name, value in os.environ.items() if not name.startswith(("TOOLPANE_", "PYTHON"))
    } | variables


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def toolpane(app, database_url=None, prepare=None, **variables):
    """`toolpane serve` as it runs by default, with only the rate limit raised."""
    with tempfile.TemporaryDirectory() as data:
        setup = Setup(use(Path(data), database_url) if database_url else data, allow_hosts="127.0.0.1")
        setup.site(SITE)
        user_id = setup.user(EMAIL, SITE, "admin", org_admin=True)
        app = setup.install(APPS / app, SITE, expose=True)
        token = setup.token(EMAIL, SITE, app)
        cookie = setup.write(sessions.start, user_id, "password")
        if prepare:
            setup.write(prepare)
        settings = settings_of(data) | {"data": data, "calls_per_minute": "100000000"}
        variables |= {f"TOOLPANE_{name.upper()}": value for name, value in settings.items()}
        with started(*TOOLPANE, "serve", "--port", **variables) as target:
            target.path, target.headers = f"/mcp/{app}", f"Authorization: Bearer {token}\r\n"
            target.setup, target.cookie = setup, f"Cookie: toolpane-session={cookie}\r\n"
            yield target


@contextmanager
def python_sdk(mode="json"):
    with tempfile.TemporaryDirectory() as data, started(*PYTHON_SDK, mode, NOTES=f"{data}/notes.db") as target:
        yield target


def bare_handler():
    return started(sys.executable, "-m", "bench.peers.bare")


@cache
def install_node_packages():
    """The TypeScript SDK, and esbuild for Toolpane to bundle a handler with."""
    subprocess.check_call(["npm", "install", "--no-package-lock", "--silent"], cwd=PEERS)
    os.environ["PATH"] += f"{os.pathsep}{PEERS / 'node_modules/.bin'}"


@contextmanager
def typescript_sdk(mode):
    install_node_packages()
    with started("node", "--no-warnings", PEERS / "typescript_sdk.js", mode) as target:
        target.cold_calls = NODE_COLD_CALLS
        yield target
