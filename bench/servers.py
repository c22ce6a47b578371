"""Starts the servers under test, on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psutil

APPS = Path(__file__).parent / "apps"
TOOLPANE = [sys.executable, "-m", "toolpane"]


@dataclass
class Target:
    process: psutil.Process
    url: str
    headers: dict = field(default_factory=dict)

    def cpu_seconds(self):
        """Of the server and all of its children."""
        return sum(sum(each.cpu_times()[:2]) for each in [self.process, *self.process.children(recursive=True)])


@contextmanager
def started(*command, env=None):
    """Runs the command with a free port as its last argument."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = psutil.Popen([*command, str(port)], env=env, stdout=subprocess.DEVNULL, cwd=APPS.parent.parent)
    try:
        while process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        yield process, f"http://127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait()


@contextmanager
def toolpane(*apps):
    """`toolpane serve` as it runs by default, with only the rate limit raised. Yields a target for each app."""
    with tempfile.TemporaryDirectory() as data:
        env = os.environ | {"TOOLPANE_DATA": data, "TOOLPANE_CALLS_PER_MINUTE": "100000000"}

        def command(*arguments):
            return subprocess.check_output([*TOOLPANE, *arguments], env=env, text=True).strip()

        command("site", "add", "bench")
        command("user", "add", "load@example.com", "--site", "bench", "--role", "member")
        tokens = {}
        for app in apps:
            command("app", "install", str(APPS / app), "--site", "bench")
            command("app", "expose", app, "--site", "bench", "--all")
            tokens[app] = command("token", "create", "load@example.com", "--site", "bench", "--app", app)
        with started(*TOOLPANE, "serve", "--port", env=env) as (process, url):
            yield {app: Target(process, f"{url}/mcp/{app}", {"Authorization": f"Bearer {tokens[app]}"}) for app in apps}


@contextmanager
def python_sdk():
    with started(sys.executable, "-m", "bench.peers.python_sdk") as (process, url):
        yield Target(process, f"{url}/mcp")
