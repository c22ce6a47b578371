"""Whatever arrives, the parser and the endpoint answer it without failing themselves."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.mcp.wire import LEGACY, call
from tests.servers import MODERN
from toolpane.mcp.messages import Message, Params, RpcError, parse

METHODS = ["initialize", "server/discover", "ping", "tools/list", "tools/call", "tools/call", "resources/read"]
METHODS += ["resources/list", "subscriptions/listen", "notifications/cancelled"]

odd_text = st.text(max_size=5) | st.sampled_from(["\0", "\ud800", "{}", "/", "ui://toolpane/surface-", "9" * 5000])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | odd_text,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(odd_text, inner, max_size=2),
    max_leaves=3,
)


def mappings(*keys):
    return st.dictionaries(st.sampled_from(keys), values, max_size=3)


capabilities = mappings("elicitation", "extensions")
params = st.fixed_dictionaries(
    {
        "name": st.sampled_from(["echo", "give", "wait_for_answer", "toolpane_view"]),
        "arguments": mappings("id", "value", "count", "point", "points", "seconds", "componentId"),
        "capabilities": capabilities,
        "uri": odd_text,
    }
)


@st.composite
def exchanges(draw):
    """A sound message with its headers, and then a few of its parts replaced or left out."""
    version, method = draw(st.sampled_from([MODERN, MODERN, *LEGACY])), draw(st.sampled_from(METHODS))
    meta = {
        "io.modelcontextprotocol/protocolVersion": version,
        "io.modelcontextprotocol/clientCapabilities": draw(capabilities),
    }
    inner = draw(params) | {"_meta": meta}
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": inner}
    headers = {"mcp-protocol-version": version, "mcp-method": method, "mcp-name": inner["name"]}
    places = [(message, key) for key in Message.__struct_encode_fields__]
    places += [(inner, key) for key in Params.__struct_encode_fields__] + [(meta, key) for key in meta]
    for index in draw(st.lists(st.integers(0, len(places) - 1), max_size=2)):
        holder, key = places[index]
        holder.update({key: draw(values)}) if draw(st.booleans()) else holder.pop(key, None)
    return json.dumps([message] if draw(st.integers(0, 9)) == 9 else message).encode(), headers


@given(st.integers(0, 120), st.integers(0, 3), st.binary(max_size=3))
def test_damaged_bytes_are_a_message_or_an_error_that_can_be_sent(at, removed, added):
    sound = json.dumps(call("echo", text="é", words=["a"]) | {"id": 1}, ensure_ascii=False).encode()
    try:
        assert isinstance(parse(sound[:at] + added + sound[at + removed :]), Message)
    except RpcError as error:
        assert json.loads(error.reply())["error"]["code"] in (-32700, -32600, -32602)


@settings(max_examples=300)
@given(exchanges())
def test_no_message_is_an_internal_error(server, exchange):
    reply = server.http.post("/mcp/probe", content=exchange[0], headers=exchange[1])
    assert reply.status_code < 500
    if reply.status_code != 202:
        for each in reply.json() if isinstance(reply.json(), list) else [reply.json()]:
            assert ("result" in each) != ("error" in each)
            assert each.get("error", {}).get("code") != -32603
            assert "The server's log has more" not in json.dumps(each)
