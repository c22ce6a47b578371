import asyncio
import random

import pytest

from toolpane.errors import ToolError
from toolpane.store.storage import Storage

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("value", [1.0, 10**30, "007", "a\0b", "", False, None, {"é": [{}]}])
async def test_a_value_comes_back_as_it_went_in(database, value):
    storage = Storage(database, "local", "app")
    await storage.set("key", value)
    assert repr(await storage.get("key", "missing")) == repr(value)


async def test_it_behaves_like_a_dict_of_its_own(database):
    rng, model = random.Random(1), {}
    storage, neighbour = Storage(database, "local", "app"), Storage(database, "local", "other")
    for step in range(300):
        key = "".join(rng.choices("aA%_é😀", k=rng.randint(1, 3)))
        await neighbour.set(key, "theirs")
        if rng.random() < 0.3:
            await storage.delete(key)
            model.pop(key, None)
        else:
            await storage.set(key, step)
            model[key] = step
        matching = sorted(each for each in model.items() if each[0].startswith(key[:1]))
        assert list((await storage.query(key[:1])).items()) == matching
    first = await storage.query(limit=5)
    assert first | await storage.query(after=max(first)) == model


async def test_updates_from_two_workers_lose_nothing(database, connect):
    workers = [Storage(each, "local", "app") for each in (database, connect())]
    counts = await asyncio.gather(*(each.update("n", lambda n: n + 1, 0) for each in workers * 50))
    assert sorted(counts) == list(range(1, 101))


async def test_an_expired_value_is_gone(database):
    storage = Storage(database, "local", "app")
    await storage.set("old", 5, ttl=-1)
    assert (await storage.get("old"), await storage.query()) == (None, {})
    assert await storage.update("old", lambda n: n + 1, 0) == await storage.get("old") == 1


async def test_limits_are_named(database):
    storage = Storage(database, "local", "app")
    with pytest.raises(ToolError, match="1 to 500 characters"):
        await storage.get("k" * 501)
    with pytest.raises(ToolError, match="5,000,000 bytes"):
        await storage.set("big", "x" * 5_000_000)
