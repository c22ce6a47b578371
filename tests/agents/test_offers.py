"""Other people's tools, as they really list them, on their way to a model and back."""

import json
import re

import jsonschema_rs
import pytest

from tests.agents.model import call
from tests.agents.remote import READS, remote_server
from tests.agents.workers import new_chat, person
from toolpane import agents
from toolpane.agents.outcomes import text_of
from toolpane.calls.results import Result, text_block
from toolpane.errors import Refused

pytestmark = pytest.mark.anyio

TEXT = {"type": "string"}
ODD = {
    "repo/list": {"properties": {"$filter": TEXT, "filter": TEXT}, "required": ["$filter"]},
    "Get Issue": {"anyOf": [{"properties": {name: TEXT}, "required": [name]} for name in ("id", "key")]},
    "draft4": {
        "$schema": "http://json-schema.org/draft-04/schema#",
        "properties": {"n": {"type": "integer", "minimum": 0, "exclusiveMinimum": True, "required": True}},
    },
    "pair": {"properties": {"at": {"type": "array", "items": [TEXT, TEXT]}}},
    "slug": {"properties": {"slug": TEXT | {"pattern": r"^[\w-.]+$"}, "other": TEXT | {"pattern": "(?"}}},
}


@pytest.fixture
def depot():
    with remote_server() as depot:
        depot.tools = [{"name": name, "inputSchema": each, "annotations": READS} for name, each in ODD.items()]
        depot._call = lambda *called: depot.calls.append(called) or {"content": [text_block("Done.")]}
        yield depot


async def test_odd_tools_are_mended_for_the_provider_and_called_as_they_were_listed(core, model, depot):
    good = [call("repo_list", filter_2="a", filter="b"), call("Get_Issue", key="K"), call("slug", slug="a-b.c")]
    model.script([*good, call("Get_Issue"), call("draft4", n=0), call("draft4"), call("slug", slug="a b")], "Done.")
    chat = await (await new_chat(core, [{"url": depot.url}])).say()

    assert model.tools == ["repo_list", "Get_Issue", "draft4", "pair", "slug"]
    for schema in (each["function"]["parameters"] for each in model.requests[0]["tools"]):
        jsonschema_rs.Draft202012Validator(schema)
        assert schema["type"] == "object" and not schema.keys() & {"anyOf", "oneOf", "allOf"}
        assert schema["properties"] and all(re.fullmatch(r"[\w.-]+", name) for name in schema["properties"])
    sent = {"repo/list": {"$filter": "a", "filter": "b"}, "Get Issue": {"key": "K"}, "slug": {"slug": "a-b.c"}}
    assert dict(depot.calls) == sent and [each.status for each in chat.calls[3:]] == ["failed"] * 4


async def test_a_tool_whose_name_cannot_be_used_is_named_and_no_schema_hides_one(core, depot):
    depot.tools += [{"name": "odd", "inputSchema": {"type": "nonsense"}}, {"name": "/poll"}, "no tool"]
    box = await agents.probe(core, await person(core), agents.Capability(url=depot.url))
    assert (len(box.tools), len(box.unusable)) == (len(ODD) + 1, 1)
    assert box.tools[-1].tool == "odd" and "/poll" in box.unusable[0]


async def test_openai_gets_128_tools_with_the_picked_one_among_them(core, model, depot):
    depot.tools = [{"name": f"t{number}"} for number in range(140)]
    model.script("Done.")
    chat = await new_chat(core, [{"url": depot.url, "user_first": ["t139"]}])
    await chat.say("Go", [(await agents.tools_of(core, chat.caller, chat.conversation.agent_id)).tools[-1].id])
    assert len(model.tools) == 128 and "t139" in model.tools


async def test_an_import_checks_a_servers_tool_names(core, depot):
    source = json.dumps({"name": "A", "capabilities": [{"url": depot.url, "tools": ["slugg"]}]}).encode()
    with pytest.raises(Refused, match="did you mean `slug`"):
        await agents.import_agent(core, await person(core), source)


@pytest.mark.parametrize(
    ("texts", "structured", "added"),
    [
        (["Found 2 rows."], {"rows": [1, 2]}, ['{"rows":[1,2]}']),
        (['{\n  "rows": [1, 2]\n}'], {"rows": [1, 2]}, []),
        (["Hello"], {"result": "Hello"}, []),
        (["1", "2"], {"result": [1, 2]}, []),
        (["Hello", '{"rows":2}'], {"text": "Hello", "rows": 2}, []),
    ],
)
def test_the_model_reads_structured_content_once(texts, structured, added):
    assert text_of(Result(list(map(text_block, texts)), structured)) == "\n".join(texts + added)
