"""A call's values reach its handler exactly, and its secrets reach nobody else."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import select

from tests.agents.model import Call, call
from tests.agents.workers import new_chat
from tests.servers import write_files
from tests.sites.setup import Setup
from toolpane import jsontext
from toolpane.agents.masking import masked_arguments
from toolpane.store import rotation
from toolpane.store.encryption.keys import key_id
from toolpane.store.tables import conversations, entries
from toolpane.surfaces.passwords import MASK

pytestmark = pytest.mark.anyio

SAFE = """
    from decimal import Decimal
    from pydantic import SecretStr
    from toolpane import App, ui

    app = App("safe")

    @app.tool(verb="UPDATE")
    async def unlock(door: str, code: SecretStr):
        "Open a door."
        return code.get_secret_value()[::-1]

    @app.tool(verb="UPDATE")
    async def book(amount: Decimal, account: int):
        "Book an amount."
        return f"{amount} to {account}"

    @app.tool(verb="GET", surface=True)
    async def ask_pin():
        "Ask for a PIN."
        pin = ui.TextField(label="PIN", type="password", value=ui.bind("pin"))
        return ui.show(pin, ui.Button("Go", action="go", id="go"))
"""
UNASKED = [{"app": "safe", "confirm": False}]


@pytest.fixture
def data(data_in_each_database, tmp_path):
    Setup(data_in_each_database).install(write_files(tmp_path / "safe", {"app.py": SAFE}), "acme")
    return data_in_each_database


async def stored_and_shown(chat):
    rows = await chat.core.database.read(lambda c: [c.execute(select(each)).all() for each in (entries, conversations)])
    return repr([[tuple(row) for row in table] for table in rows]) + repr(chat.entries)


async def test_long_numbers_keep_every_digit_through_a_pause(core, model):
    numbers = '{"amount": 1234567890.123456789012, "account": 123456789012345678901234567890}'
    model.script([Call("book", numbers)] * 2, "Booked.")
    chat = await (await new_chat(core, [{"app": "safe"}])).say()
    await (await chat.answer("approve")).answer("approve")
    told = [json.loads(each)["result"] for each in model.results]
    assert told == ["1234567890.123456789012 to 123456789012345678901234567890"] * 2
    assert jsontext.dumps(chat.calls[1].arguments) == numbers.replace(" ", "")


async def test_secrets_are_masked_and_encrypted_and_the_model_keeps_its_own(core, model):
    faulty = [Call("unlock", '{"code": "hunter2"'), call("unlok", code="hunter2"), call("unlock", cod="hunter2")]
    model.script([call("ask_pin"), call("unlock", door="A", code="hunter2")], faulty, "Done.", "Still here.")
    chat = await (await (await new_chat(core, UNASKED)).say()).answer("go", {"pin": "hunter3"})
    await chat.run("safe/unlock", door="B", code="hunter4")

    assert [each.arguments for each in chat.calls if each.status == "done"][1:] == [
        {"door": door, "code": MASK} for door in "AB"
    ]
    assert [chat.calls[1].text, chat.calls[-1].text] == ["2retnuh", "4retnuh"] and MASK in chat.calls[0].text
    assert "hunter" not in await stored_and_shown(chat)
    assert await core.database.write(rotation.rotate, core.vault, key_id(core.vault.key)) >= 5
    await chat.say()
    assert all(f"hunter{number}" in json.dumps(model.messages) for number in (2, 3, 4))


async def test_a_call_whose_secret_was_lost_does_not_run_with_its_mask(core, model):
    model.script([call("ask_pin"), call("unlock", door="A", code="hunter2")], "Sorry.")
    chat = await (await new_chat(core, UNASKED)).say()
    await core.database.write(rotation.forget_sealed)
    await chat.answer("go", {"pin": ""})
    assert "lost in a restore" in chat.calls[1].text and chat.last.text == "Sorry."


LOGIN = {"type": "object", "properties": {"pin": {"anyOf": [{"format": "password"}, {"type": "null"}]}}}
LOGIN["properties"]["others"] = {"type": "array", "items": {"$ref": "#/$defs/login"}}
SCHEMA = {"properties": {"note": {}, "login": {"$ref": "#/$defs/login"}}, "$defs": {"login": LOGIN}}
LOGINS = st.recursive(
    st.sampled_from([{"pin": "hunter2"}, {"pni": "hunter2"}, {"pin": ["hunter2"]}]),
    lambda inner: st.lists(inner, max_size=2).map(lambda each: {"others": each}) | inner.map(json.dumps),
    max_leaves=5,
)


@given(LOGINS)
def test_a_secret_is_masked_at_any_depth_and_in_any_shape(login):
    shown = masked_arguments(SCHEMA, {"note": {"to": "Ann"}, "login": login})
    assert "hunter2" not in json.dumps(shown) and shown["note"] == {"to": "Ann"}
