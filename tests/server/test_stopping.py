"""SIGTERM, with work under way."""

import socket
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import select

from tests.calls.office import Office, arrange_office
from tests.servers import Server, eventually, text_of, write_files
from toolpane.store.tables import asks

SLOW = """
    import asyncio
    from pathlib import Path
    from toolpane import App

    app = App("slow")

    @app.tool(verb="GET")
    async def wait(gate: str):
        "Wait until the gate exists."
        Path(gate + ".reached").touch()
        while not Path(gate).exists():
            await asyncio.sleep(0.02)
        return "Through."
"""


def is_refusing(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def test_calls_and_follow_ups_finish_and_the_audit_is_flushed(new_data, tmp_path):
    setup, ledger, gate, later_gate = arrange_office(new_data()), *(tmp_path / name for name in "abc")
    setup.install(write_files(tmp_path / "slow", {"app.py": SLOW}), "acme", expose=True)
    with Server(setup.data, "serve", "--workers", 2) as server, ThreadPoolExecutor() as threads:
        office, slow = Office(setup, server), server.client("slow", setup.token("caller@example.com", "acme", "slow"))
        ask = office.client().ask("pay", ledger=str(ledger), amount=1, gate=str(later_gate))
        office.press("finance", ask, "approve")
        calling = threads.submit(slow.call, "wait", gate=str(gate))
        eventually(lambda: ledger.exists() and gate.with_suffix(".reached").exists())

        server.process.terminate()
        try:
            eventually(lambda: is_refusing(server.port))
        finally:
            gate.touch()
        assert text_of(calling.result()) == "Through."
        later_gate.touch()
        assert server.process.wait(30) == 0
    assert setup.write(lambda connection: connection.scalar(select(asks.c.status))) == "answered"
    assert [each.outcome for each in setup.audit(target="wait", kind="calls")] == ["ok"]
