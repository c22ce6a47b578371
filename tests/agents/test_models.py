import pytest

from tests.agents.workers import make_agent, new_chat, worker
from toolpane.errors import Refused
from toolpane.settings import from_environment

pytestmark = pytest.mark.anyio


async def test_an_agent_uses_only_a_model_that_the_operator_named(core, model):
    with pytest.raises(Refused, match=r"It offers openai-chat:scripted\. .*TOOLPANE_OTHER_MODELS"):
        await make_agent(core, model="openai-chat:costly")
    model.script("Hello.")
    assert (await (await new_chat(core, model="openai-chat:scripted")).say()).last.text == "Hello."


async def test_a_model_that_is_withdrawn_gets_no_more_requests(data, model):
    model.script("Hello.")
    async with worker(data, other_models="ollama:small, openai-chat:costly") as core:
        chat = await (await new_chat(core, model="openai-chat:costly")).say()
    async with worker(data) as chat.core:
        assert "does not offer" in (await chat.say()).last.text
    assert [each["model"] for each in model.requests] == ["costly"]


@pytest.mark.parametrize(("name", "value"), [("MODEL", "test"), ("OTHER_MODELS", "a:b,c"), ("MODEL_CONTEXT", "5")])
def test_a_bad_setting_stops_the_start(monkeypatch, name, value):
    monkeypatch.setenv(f"TOOLPANE_{name}", value)
    with pytest.raises(Refused, match=f"TOOLPANE_{name}"):
        from_environment()
