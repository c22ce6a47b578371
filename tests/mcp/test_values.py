"""Arguments and results stay exact on their way from and to the official clients."""

import json
import subprocess
from pathlib import Path

import pytest
from mcp import Client

from tests.mcp.wire import ERAS, PROTOCOL
from tests.servers import Server, text_of

BLOCKS = [
    {"type": "text", "text": "Words", "annotations": {"priority": 1}},
    {"type": "image", "data": "AAAA", "mimeType": "image/png"},
    {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "A"}},
]
ORDER = {"id": "A1", "total": "1.10", "placed": "2030-01-01T00:00:00", "content": [], "note": None}
# A tool, its arguments, and parts of its result.
CALLS = [
    ("echo", {"days": None, "count": ""}, {"structuredContent": {"days": None, "count": 1, "amount": "0"}}),
    ("order", {}, {"structuredContent": ORDER}),
    ("orders", {}, {"structuredContent": {"result": [ORDER]}}),
    ("order", {"broken": True}, {"isError": True}),
    ("sdk", {"form": "result"}, {"content": BLOCKS, "structuredContent": {"due": None}}),
    ("sdk", {"form": "list"}, {"content": BLOCKS}),
    ("sdk", {"form": "block"}, {"content": BLOCKS[1:2]}),
    ("sdk", {"form": "mapping"}, {"content": BLOCKS}),
]


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("data"), "dev", PROTOCOL / "exact") as started:
        yield started


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ERAS)
async def test_python_client(exact, mode):
    async with Client(f"{exact.url}/mcp/exact", mode=mode) as client:
        listed = {tool.name: tool.output_schema for tool in (await client.list_tools()).tools}
        assert [name for name, schema in listed.items() if schema] == ["order", "orders"]
        for name, arguments, expected in CALLS:
            result = (await client.call_tool(name, arguments)).model_dump(by_alias=True, exclude_none=True)
            assert {key: result[key] for key in expected} == expected
        assert (await client.call_tool("echo", {"days": 2**70 + 1})).structured_content["days"] == 2**70 + 1


def test_typescript_clients(exact, node):
    calls = [[f"{exact.url}/mcp/exact", name, arguments] for name, arguments, _ in CALLS]
    command = ["node", Path(__file__).with_name("clients.mjs"), json.dumps(calls)]
    for seen in json.loads(subprocess.check_output(command, env=node)).values():
        for each, (_, _, expected) in zip(seen, CALLS, strict=True):
            assert ({key: each["result"][key] for key in expected}, each["errors"]) == (expected, [])


def test_the_listing_has_no_word_that_hides_tools(exact):
    listed = json.dumps([tool["inputSchema"] for tool in exact.client("exact").tools().values()])
    assert [word for word in ("exclusiveM", "$ref", "$defs", "discriminator", '"const"', "x-") if word in listed] == []


@pytest.mark.parametrize("padding", [[], [[]] * 200], ids=["small", "large"])
def test_a_decimal_that_is_sent_as_a_number_keeps_every_digit(exact, padding):
    body, headers = exact.client("exact").request("tools/call", name="echo", arguments={"amount": "N"}, more=padding)
    content = json.dumps(body).replace('"N"', "1234567890.123456789")
    reply = exact.http.post("/mcp/exact", content=content, headers=headers | {"content-type": "application/json"})
    assert reply.json()["result"]["structuredContent"]["amount"] == "1234567890.123456789"


def test_a_result_that_breaks_its_schema_says_where(exact):
    assert "does not fit the tool's `outputSchema`" in text_of(exact.client("exact").call("order", broken=True))
