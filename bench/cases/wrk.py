"""The card under wrk, which also gives each server's calls a second and slowest replies."""

import asyncio
import shutil
import subprocess
from pathlib import Path

from bench.cases.calls import CARD, IN_CARD
from bench.client import MODERN, Session
from bench.load import CARD_ROUNDS, CONNECTIONS, SETTLE_SECONDS
from bench.servers import python_sdk, toolpane
from bench.table import row


async def _measure(target):
    """µs of CPU a call, calls a second, and p99 in ms."""
    headers, body = Session(target, MODERN, {}).encoded("tools/call", {"name": "show_card", "arguments": CARD})
    options = [f"-c{CONNECTIONS}", "-d2s", *(f"-H{header}" for header in headers.splitlines())]
    command = ["wrk", "-t1", "--timeout=30s", "-s", Path(__file__).with_name("check.lua"), *options]
    before = target.cpu_seconds()
    output = subprocess.check_output([*command, f"http://127.0.0.1:{target.port}{target.path}", "--", body, *IN_CARD])
    await asyncio.sleep(SETTLE_SECONDS)
    calls, failed, microseconds, p99 = map(int, output.splitlines()[-1].split())
    if failed or not calls:
        raise SystemExit(f"{failed} of {calls} replies were wrong")
    return (target.cpu_seconds() - before) / calls * 1e6, calls / microseconds * 1e6, p99 / 1000


async def wrk():
    if not shutil.which("wrk"):
        raise SystemExit("This case needs wrk on the PATH.")
    with toolpane("cards") as ours, python_sdk() as sdk:
        turns = [[await _measure(each) for each in (ours, sdk)] for _ in range(1 + CARD_ROUNDS)]
    mine, theirs = (sorted(column)[CARD_ROUNDS // 2] for column in zip(*turns[1:], strict=True))
    yield row("card under wrk, 2026", mine[0], "µs", "Python SDK", theirs[0], 4)
    yield row("the same, calls a second", mine[1], "/s", "Python SDK", theirs[1], more_is_better=True)
    yield row("the same, p99", mine[2], "ms", "Python SDK", theirs[2])
