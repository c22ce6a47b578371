import asyncio
import random

import pytest

from tests.servers import APPS
from toolpane.access import Caller, local
from toolpane.calls.call import Call
from toolpane.server.folders import open_folders
from toolpane.settings import Settings


@pytest.mark.anyio
async def test_in_any_race_an_ask_ends_once_and_runs_at_most_once(tmp_path, ledger):
    rng, caller = random.Random(5), Caller(local.USER, local.SITE, "test")
    async with open_folders(Settings(data=str(tmp_path)), [APPS / "office"], "") as served:
        core = served.core

        async def attempt(ask, deed):
            await asyncio.sleep(rng.random() / 300)
            if deed == "cancel":
                return await core.asks.cancel(ask, local.USER, "test")
            return await core.asks.answer(ask, local.USER, deed, None, verified=True)

        approved = []
        for amount in range(40):
            ask = (
                await core.calls.perform(Call(caller, "office", "pay", {"ledger": str(ledger), "amount": amount}))
            ).ask
            seen = await asyncio.gather(*(attempt(ask, d) for d in rng.choices(["approve", "reject", "cancel"], k=5)))
            ended = await core.asks.watch(ask, local.USER.id, 10, lambda now: not now.is_open)
            assert all(each.answer == ended.answer for each in seen)
            approved += [amount] if ended.answer and ended.answer.name == "approve" else []
    assert approved and [float(line.split()[1]) for line in ledger.read_text().splitlines()] == approved
