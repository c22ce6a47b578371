"""`kill -9` at each step of an approval."""

from contextlib import contextmanager

import pytest

from tests.calls.office import Office, arrange_office
from tests.servers import Server, eventually

# Two steps last well under a millisecond. To be killed in one, the server is made to stall there.
STALL_BEFORE_START = "follow_ups.FollowUps.run = lambda *_: asyncio.Event().wait()"
STALL_BEFORE_RECORDING = "follow_ups._finish = lambda *_: time.sleep(600)"


@pytest.fixture(scope="module")
def setup(tmp_path_factory):
    return arrange_office(tmp_path_factory.mktemp("data"))


@contextmanager
def doomed(setup, stall=""):
    """An office whose server, once killed, starts again without the stall."""
    server = Server(setup.data, "serve", lease_seconds=1)
    usual = server.command
    with server.patch(f"import asyncio, time\nfrom toolpane.asks import follow_ups\n{stall}"):
        server.command = usual
        yield Office(setup, server)


def crash(office):
    office.server.kill()
    office.server.start()


def runs(ledger):
    return len(ledger.read_text().splitlines())


def test_killed_once_asked_and_again_once_finished(setup, ledger):
    with doomed(setup) as office:
        ask = office.client().ask("pay", ledger=str(ledger), amount=1)
        crash(office)
        office.press("finance", ask, "approve")
        finished = office.client().wait(ask)
        crash(office)
        office.press("finance", ask, "approve")
        assert office.client().wait(ask) == finished
    assert (finished["result"], runs(ledger)) == ("Paid 1.0.", 1)


def test_killed_once_answered_it_runs_with_nobody_waiting(setup, ledger):
    with doomed(setup, STALL_BEFORE_START) as office:
        ask = office.client().ask("pay", ledger=str(ledger), amount=2)
        assert office.press("finance", ask, "approve").json()["status"] == "running"
        crash(office)
        eventually(lambda: runs(ledger))
        assert (office.client().wait(ask)["result"], runs(ledger)) == ("Paid 2.0.", 1)


@pytest.mark.parametrize("stall", ["", STALL_BEFORE_RECORDING], ids=["running", "recording"])
def test_killed_once_started_it_runs_again_only_if_the_approver_says_so(setup, ledger, tmp_path, stall):
    gate = tmp_path / "gate"
    with doomed(setup, stall) as office:
        ask = office.client().ask("pay", ledger=str(ledger), amount=3, gate="" if stall else str(gate))
        office.press("finance", ask, "approve")
        eventually(lambda: runs(ledger))
        if not stall:
            assert office.client().wait(ask, 1.5)["status"] == "running"  # its lease is being renewed
        crash(office)
        state = office.client().wait(ask)
        assert (state["status"], state["action"]["name"], runs(ledger)) == ("interrupted", "approve", 1)
        gate.touch()
        again = [
            office.server.http.post(f"/asks/{ask['id']}/run-again", headers=office.cookie(name))
            for name in ("caller", "finance", "finance")
        ]
        assert [reply.status_code for reply in again] == [403, 200, 403]
        assert (office.client().wait(ask)["status"], runs(ledger)) == ("answered", 2)
