"""The unruly app on a real server, and the steps that the tests and the fault run both take with it."""

from concurrent.futures import ThreadPoolExecutor

import httpx2

from tests.servers import APPS, eventually, text_of
from tests.sites.setup import PASSWORD, Setup

USER = "user@example.com"
CLOCK_AHEAD = "import time\nreal = time.time\ntime.time = lambda: real() + 20"

# Its model is what the caches of types would hold on to, and through its validator the whole module.
HEAVY = """
    from typing import Annotated, List, Optional
    from pydantic import BaseModel, field_validator
    from toolpane import App, ui

    app = App("heavy")
    TABLE = b"x" * {size}
    HELD = open({held!r}, "a")

    class Row(BaseModel):
        version: int

        @field_validator("version")
        @classmethod
        def unchanged(cls, value):
            return value

    @app.tool(verb="GET")
    async def version(one: Annotated[Optional[Row], "A row."] = None, many: Optional[List[Row]] = None) -> Row:
        "Say which version this is."
        ui.form(Row)
        return Row(version={version})

    @app.tool(approval="caller")
    async def later():
        "Say it once approved, with a late import."
        import sibling
        return sibling.VERSION
"""


def heavy(version, held, size=1):
    return {"app.py": HEAVY.format(version=version, held=str(held), size=size), "sibling.py": f"VERSION = 'v{version}'"}


def arrange(data):
    """Returns the setup, and the user's token for the app."""
    setup = Setup(data)
    setup.site("acme")
    setup.user(USER, "acme", "admin", password=PASSWORD)
    setup.install(APPS / "unruly", "acme", expose=True)
    return setup, setup.token(USER, "acme", "unruly")


def sign_in(server):
    server.http.post("/login", data={"email": USER, "password": PASSWORD})


def approve(server, ask):
    assert server.http.post(f"/asks/{ask['id']}/answer", json={"componentId": "approve"}).is_success


def call_fatally(client, tool):
    """Returns once the call's worker has gone."""
    try:
        reply = client.send("tools/call", name=tool)
    except (httpx2.ReadError, httpx2.RemoteProtocolError):
        return
    raise AssertionError(reply.text)


def outlast_a_block(blocked, other, token, folder, seconds):
    """Block a worker's loop during an approved call and a plain one. Returns their outcomes, and the count of runs."""
    client, ledger, gate = blocked.client("unruly", token), folder / "ledger", folder / "gate"
    ledger.touch()
    sign_in(blocked)
    approve(blocked, ask := client.ask("pay", ledger=str(ledger), gate=str(gate)))
    seen = set()
    with ThreadPoolExecutor() as threads:
        plain = threads.submit(client.call, "work", ledger=str(ledger), gate=str(gate))
        eventually(lambda: len(ledger.read_text().split()) == 2)
        blocking = threads.submit(client.call, "block", seconds=seconds)
        while not blocking.done():
            seen.add(other.client("unruly", token).wait(ask, 0.2)["status"])
        gate.touch()
        return seen, client.wait(ask)["status"], text_of(plain.result()), len(ledger.read_text().split())
