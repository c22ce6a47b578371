"""A release wrote each database in `released/`, which is never edited. Every later one must open it whole."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.people import ADMIN, MEMBER, sign_in
from tests.servers import Server, eventually
from tests.sites.setup import Setup
from toolpane import agents

RELEASED = sorted(Path(__file__).with_name("released").glob("*.db"))


def rows_of(path):
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
        names = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return {name: database.execute(f'SELECT count(*) FROM "{name}"').fetchone()[0] for name in names}


@pytest.mark.parametrize("released", RELEASED, ids=lambda path: path.stem)
def test_a_released_database_opens_whole(released, tmp_path):
    known = json.loads(released.with_suffix(".json").read_text())
    (tmp_path / "server").mkdir()
    copy = shutil.copy(released, tmp_path / "server/toolpane.db")
    before, settings = rows_of(copy), {"secret_key": known["key"], "keep_days": 36_500}
    setup = Setup(tmp_path, **settings)

    async def conversation(core):
        member = await agents.caller_in(core.access, known["site"], known["member"])
        return [entry.text for entry in (await agents.read(core, member, known["conversation"])).entries]

    assert setup.run(conversation)[:2] == ["Hello?", "Hello from the first release."]
    assert before.items() <= rows_of(copy).items()
    assert (ADMIN, "verified") in [(record.actor, record.outcome) for record in setup.audit()]

    with Server(tmp_path, "serve", **settings) as server:
        client = server.client("petty-cash", known["token"])
        assert client.call("balance")["structuredContent"] == {"balance": 70, "pin": "4711"}
        assert client.wait({"id": known["answered"]})["result"] == 70
        sign_in(server.http, MEMBER)
        server.http.post(f"/asks/{known['form']}/answer", json={"componentId": "send", "dataModel": {"counted": 68}})
        assert client.wait({"id": known["form"]})["result"] == -2
        sign_in(server.http, ADMIN)
        server.http.post(f"/asks/{known['pending']}/answer", json={"componentId": "approve"})
        assert eventually(lambda: '"result":65' in setup.run(conversation)[-1])
