"""Listings, arguments and results."""

import json

import pytest
from mcp import Client

from tests.mcp.wire import APPS_CLIENT, ERAS, Session, call
from tests.servers import text_of

BLOCKS = [
    {"type": "text", "text": "Words", "annotations": {"audience": ["user"]}},
    {"type": "image", "data": "AAAA", "mimeType": "image/png"},
    {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
    {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "A"}},
    {"type": "resource", "resource": {"uri": "file:///b.bin", "blob": "AAAA"}},
    {"type": "resource_link", "uri": "file:///c.txt", "name": "C"},
]


def parts(schema):
    if isinstance(schema, dict):
        yield schema
    for child in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from parts(child)


def test_annotations_follow_the_verb(server):
    tools = server.client("pantry").tools()
    hints = {name: (t["annotations"]["readOnlyHint"], t["annotations"]["destructiveHint"]) for name, t in tools.items()}
    assert hints == {
        "count-jars": (True, False),
        "add-jar": (False, False),
        "set-jars": (False, True),
        "drop-jar": (False, True),
        "ring-bell": (False, True),
    }
    assert tools["count-jars"]["title"] == tools["count-jars"]["annotations"]["title"] == "Count jars"


@pytest.mark.parametrize("app", ["probe", "garden", "pantry", "booking"])
def test_no_listed_schema_has_a_reference_or_an_array_without_items(server, app):
    for name, tool in server.client(app, **APPS_CLIENT).tools().items():
        for part in parts(tool["inputSchema"]):
            assert "$ref" not in part or name == "walk"
            assert part.get("type") != "array" or "items" in part


def test_a_recursive_schema_keeps_what_it_refers_to(probe):
    schema = probe.tools()["walk"]["inputSchema"]
    assert {part["$ref"] for part in parts(schema) if "$ref" in part} == {"#/$defs/Folder"}
    assert "Folder" in schema["$defs"]
    assert text_of(probe.call("walk", root={"name": "a", "folders": '[{"name": "b"}]'})) == "b"


@pytest.mark.parametrize(
    ("name", "sent", "received"),
    [
        ("count", "3", 3),
        ("ratio", "0.5", 0.5),
        ("flag", "true", True),
        ("words", '["1", "b"]', ["1", "b"]),
        ("point", '{"x": 1}', {"x": 1, "y": 0}),
        ("points", ['{"x": "1", "y": null}'], [{"x": 1, "y": 0}]),
        ("text", '{"x": 1}', '{"x": 1}'),
        ("text", "null", "null"),
        ("either", "3", "3"),
        ("text", None, "unset"),
        ("count", None, 0),
    ],
)
def test_a_string_is_parsed_only_where_none_is_allowed_and_null_is_left_out(probe, name, sent, received):
    assert probe.call("echo", **{name: sent})["structuredContent"][name] == received


def test_a_manifest_and_a_workspace_read_arguments_the_same_way(server, tag):
    pantry = server.client("pantry")
    assert pantry.call("set-jars", food=tag, jars="4", note=None)["structuredContent"] == {"given": ["food", "jars"]}
    assert pantry.result("tools/call", name="count-jars", arguments=json.dumps({"food": tag}))["structuredContent"] == {
        "jars": 4
    }
    assert not server.client("garden").call("show_bed", bed="7", crops='["leek"]')["isError"]


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("echo", {"count": '"3"'}, "`count`"),
        ("echo", {"points": [{"x": "far"}]}, "integer"),
        ("echo", {"cuont": 1}, "did you mean `count`?"),
        ("fail", {}, "`how` is required (string)"),
        ("fail", {"how": None}, "`how`"),
        ("fail", {"how": "politely"}, "Out of paper."),
        ("fail", {"how": "badly"}, "KeyError: 'tray'"),
        ("fail", {"how": "exit"}, "SystemExit"),
        ("fail", {"how": "not JSON"}, "not JSON"),
    ],
)
def test_a_failure_is_a_result_that_names_its_cause(probe, tool, arguments, cause):
    result = probe.call(tool, **arguments)
    assert result["isError"]
    assert cause in text_of(result)


def test_a_handler_that_hangs_is_timed_out(twin, tmp_path):
    assert "timed out after 2 seconds" in text_of(twin.client("probe").call("linger", folder=str(tmp_path)))


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ERAS)
async def test_every_content_type_reaches_the_official_client(server, mode):
    async with Client(f"{server.url}/mcp/probe", mode=mode) as client:
        result = await client.call_tool("give", {"value": {"content": BLOCKS}})
    assert [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content] == BLOCKS


def test_2025_03_26_gets_a_link_as_text(server):
    result = Session(server, "probe", "2025-03-26").result(call("give", value={"content": BLOCKS}))
    assert result["content"] == [*BLOCKS[:-1], {"type": "text", "text": "C: file:///c.txt"}]


@pytest.mark.parametrize(
    ("value", "text", "structured"),
    [
        ("Words", "Words", None),
        ({"a": 1}, '{"a":1}', {"a": 1}),
        ([1, 2], "[1,2]", {"result": [1, 2]}),
        (False, "false", {"result": False}),
        ({"content": [], "structuredContent": {"a": 1}}, '{"a":1}', {"a": 1}),
    ],
)
def test_data_is_in_both_the_text_and_the_structured_content(probe, value, text, structured):
    result = probe.call("give", value=value)
    assert (text_of(result), result.get("structuredContent")) == (text, structured)


@pytest.mark.parametrize("capabilities", [{}, APPS_CLIENT], ids=["plain", "apps"])
@pytest.mark.parametrize(
    ("app", "tool", "facts"),
    [
        ("probe", "shelves", ["One shelf.", "Top"]),
        ("booking", "floor_plan", ["Two rooms are free."]),
        ("booking", "confirm", ["Keep the lights on?", "/asks/", "wait_for_answer"]),
    ],
)
def test_either_part_tells_what_a_surface_shows_without_its_components(server, capabilities, app, tool, facts):
    result = server.client(app, **capabilities).call(tool)
    for part in (text_of(result), json.dumps(result.get("structuredContent", text_of(result)))):
        assert [fact for fact in facts if fact not in part] == []
        assert "component" not in part
    assert result["__surface"]["components"]


def test_a_surface_whose_answer_the_server_must_hear_is_not_handed_out(server, tag):
    for tool in ("book", "demolish"):
        result = server.client("booking").call(tool, tag=tag)
        assert "__surface" not in result
        assert result["structuredContent"]["ask"] == result["_meta"]["toolpane/ask"]
    assert tag not in json.dumps(server.client("booking", **APPS_CLIENT).call("book", tag=tag))  # it is the `state`
