"""`toolpane stdio` and `toolpane call`."""

import json
import subprocess
import tempfile
import time
from statistics import median

import psutil

from bench.cases.calls import CARD, IN_CARD
from bench.client import GREETING, check, message
from bench.load import CONNECTIONS
from bench.servers import APPS, PYTHON_SDK, ROOT, TOOLPANE, cpu_seconds, environment, family
from bench.table import row

STARTS = 5


def _visit(command, env):
    """The ms to its first reply, its MB when idle, and its µs of CPU for a card."""
    started = time.perf_counter()
    with psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, cwd=ROOT) as process:

        def exchange(lines, replies, *expected):
            process.stdin.write(b"".join(line + b"\n" for line in lines))
            process.stdin.flush()
            for _ in range(replies):
                check(process.stdout.readline(), *expected)

        exchange([message("initialize", GREETING)], 1, b"serverInfo")
        waited = time.perf_counter() - started
        exchange([b'{"jsonrpc":"2.0","method":"notifications/initialized"}', message("tools/list", {})], 1, b"ask_name")
        time.sleep(0.3)
        memory, before, calls = sum(each.memory_info().rss for each in family(process)), cpu_seconds(process), 0
        deadline = time.monotonic() + 0.5
        while time.monotonic() < deadline:
            lines = [message("tools/call", {"name": "show_card", "arguments": CARD}) for _ in range(CONNECTIONS)]
            exchange(lines, len(lines), *IN_CARD)
            calls += len(lines)
        time.sleep(0.3)  # for the audit
        return waited * 1000, memory / 1e6, (cpu_seconds(process) - before) / calls * 1e6


def _call(env):
    started = time.perf_counter()
    command = [*TOOLPANE, "call", APPS / "cards", "show_card", "--args", json.dumps(CARD), "--json"]
    check(subprocess.check_output(command, env=env), *IN_CARD)
    return (time.perf_counter() - started) * 1000


async def stdio():
    with tempfile.TemporaryDirectory() as data:
        env = environment(TOOLPANE_DATA=data)
        first = _call(env)
        calls = [_call(env) for _ in range(3)]
        commands = [*TOOLPANE, "stdio", APPS / "cards"], [*PYTHON_SDK, "stdio"]
        visits = zip(*[[_visit(command, env) for command in commands] for _ in range(STARTS)], strict=True)
    ours, sdk = ([median(figures) for figures in zip(*each, strict=True)] for each in visits)
    yield row("`toolpane stdio`, start to first reply", ours[0], "ms", "Python SDK", sdk[0], 1.5)
    yield row("`toolpane stdio`, idle memory", ours[1], "MB", "Python SDK", sdk[1], 1)
    yield row("`toolpane stdio`, card", ours[2], "µs", "Python SDK", sdk[2])
    yield row("`toolpane call`, start to exit", median(calls), "ms")
    yield row("the same, the first time, when it makes its database", first, "ms")
