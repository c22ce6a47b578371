"""Drives one server with wrk, and measures the CPU that it spends."""

import json
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

MODERN, LEGACY = "2026-07-28", "2025-11-25"
CONNECTIONS = 32


@dataclass
class Request:
    method: str
    params: dict
    # Texts that every reply must hold.
    expected: list
    version: str = MODERN

    def encode(self):
        headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        headers["MCP-Protocol-Version"], params = self.version, dict(self.params)
        if self.version == MODERN:
            headers |= {"Mcp-Method": self.method} | ({"Mcp-Name": params["name"]} if "name" in params else {})
            prefix = "io.modelcontextprotocol/"
            params["_meta"] = {f"{prefix}protocolVersion": MODERN, f"{prefix}clientCapabilities": {}}
        return headers, json.dumps({"jsonrpc": "2.0", "id": 1, "method": self.method, "params": params})


@dataclass(order=True)
class Measure:
    cpu_microseconds: float
    per_second: float
    p99_milliseconds: float


def drive(target, request, seconds):
    headers, body = request.encode()
    options = [f"-H{name}: {value}" for name, value in (headers | target.headers).items()]
    script = str(Path(__file__).with_name("check.lua"))
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=30s", "-s", script, *options, target.url]
    before = target.cpu_seconds()
    output = subprocess.check_output([*command, "--", body, *request.expected], text=True)
    time.sleep(0.4)  # work that a server puts off, such as writing its audit, counts too
    spent = target.cpu_seconds() - before
    calls, failed, microseconds, p99 = map(int, output.splitlines()[-1].split())
    if failed or not calls:
        raise SystemExit(f"{failed} of {calls} replies from {target.url} were wrong")
    return Measure(spent / calls * 1e6, calls / microseconds * 1e6, p99 / 1000)


def compare(targets, request, seconds, rounds):
    """The median round of each target. They take turns, so that a busy moment hits all alike."""
    for target in targets:
        drive(target, request, 1)
    measured = [[drive(target, request, seconds) for target in targets] for _ in range(rounds)]
    return [sorted(column)[rounds // 2] for column in zip(*measured, strict=True)]
