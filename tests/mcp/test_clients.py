"""The official clients list and call the tools of a Forge app and of a workspace."""

import json
import subprocess
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from tests.mcp.wire import ERAS, LEGACY, PROTOCOL
from tests.servers import MODERN, TOOLPANE, environment, text_of

PANTRY = ["count-jars", "add-jar", "set-jars", "drop-jar", "ring-bell"]
GARDEN = ["show_bed", "json_schema_2020_12_tool", "wait_for_answer"]


@pytest.fixture(params=["http", "stdio"])
def reach(request, server, tmp_path):
    def over_stdio(app):
        arguments = [*TOOLPANE[1:], "stdio", str(PROTOCOL / app)]
        return StdioServerParameters(command=TOOLPANE[0], args=arguments, env=environment(server.data))

    return over_stdio if request.param == "stdio" else lambda app: f"{server.url}/mcp/{app}"


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ERAS)
async def test_python_client(reach, mode, tag):
    async with Client(reach("pantry"), mode=mode) as client:
        assert client.protocol_version == ERAS[mode]
        assert [tool.name for tool in (await client.list_tools()).tools] == PANTRY
        await client.call_tool("set-jars", {"food": tag, "jars": 3})
        assert (await client.call_tool("count-jars", {"food": tag})).structured_content == {"jars": 3}
    async with Client(reach("garden"), mode=mode) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == GARDEN
        shown = await client.call_tool("show_bed", {"bed": "Süd"})
        assert shown.content[0].text == "Bed Süd is shown."
        assert "Leeks and beans" in shown.content[1].text


def test_typescript_clients(server, node):
    calls = [
        [f"{server.url}/mcp/pantry", "count-jars", {"food": "none"}],
        [f"{server.url}/mcp/garden", "show_bed", {"bed": "North"}],
    ]
    command = ["node", Path(__file__).with_name("clients.mjs"), json.dumps(calls)]
    seen = json.loads(subprocess.check_output(command, env=node))
    for kind, version in {"modern": MODERN, "legacy": LEGACY[0], "old": LEGACY[0]}.items():
        pantry, garden = seen[kind]
        assert (pantry["version"], pantry["tools"], garden["tools"]) == (version, PANTRY, GARDEN)
        assert pantry["result"]["structuredContent"] == {"jars": 0}
        assert garden["result"]["__surface"]["components"][0]["title"] == "Bed North"
        assert pantry["errors"] == garden["errors"] == []


@pytest.mark.parametrize(
    ("era", "app", "tools", "call", "text"),
    [
        ("modern", "pantry", PANTRY, ["count-jars", "--tool-arg", "food=none"], '{"jars":0}'),
        ("legacy", "garden", GARDEN, ["show_bed", "--tool-arg", "bed=North"], "Bed North is shown."),
    ],
)
def test_inspector(server, node, tmp_path, era, app, tools, call, text):
    def inspect(*options):
        command = ["mcp-inspector", "--cli", f"{server.url}/mcp/{app}", "--transport", "http", "--protocol-era", era]
        done = subprocess.run([*command, *options], env=node | {"HOME": str(tmp_path)}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    assert [tool["name"] for tool in inspect("--method", "tools/list", "--strict")["tools"]] == tools
    assert text in text_of(inspect("--method", "tools/call", "--tool-name", *call))
