"""The files that describe a server, and the transport's edges."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.agents.remote import remote_server
from tests.loopback import service
from tests.servers import write_files
from tests.upstream.apps import server_app
from toolpane.apps.load import load_app
from toolpane.apps.server.imports import read_entries
from toolpane.apps.upstream import Server
from toolpane.egress import Egress, FetchFailed
from toolpane.problems import Report
from toolpane.testing import Client
from toolpane.upstream.http import Events, HttpConnection


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "give either `command`"),
        ({"command": "x", "aproval": "admin"}, "did you mean `approval`?"),
        ({"command": "x", "tools": {"a": {"approve": "admin"}}}, "`approve` has no meaning here"),
        ({"command": "${secret.x}"}, "cannot hold a secret"),
        ({"command": "x", "auth": "user"}, "`auth` has no meaning here"),
        ({"command": "x", "args": [1.10]}, "put it in quotes"),
        ({"url": "example.com"}, "must be a whole URL"),
        ({"url": "https://example.com", "auth": "user", "shared": True}, "remove `shared`"),
        ({"url": "https://example.com", "auth": "user", "oauth": {"client_id": "a"}}, "`issuer` is missing"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, keys, words):
    assert load_app(server_app(tmp_path, **keys), report := Report()) is None
    assert words in str(report.problems[0])


def test_import_reads_variables_and_keeps_what_chooses_code_out_of_secrets(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "k-1")
    env = {"A": "${env:KEY}", "B": "${input:pat}", "NODE_OPTIONS": "--trace", "PORT": 80}
    servers = {
        "my files": {"command": "npx", "args": ["${workspaceFolder}"], "env": env},
        "web": {"url": "http://a/?k=1"},
    }
    write_files(tmp_path, {".vscode/mcp.json": json.dumps({"servers": servers})})
    files, web = read_entries(tmp_path / ".vscode/mcp.json")
    assert (files.name, files.keys["args"], files.secrets) == (
        "my-files",
        [str(tmp_path)],
        {"KEY": "k-1", "PORT": "80"},
    )
    assert list(files.keys["env"].values()) == ["${secret.KEY}", "${secret.pat}", "--trace", "${secret.PORT}"]
    assert (web.keys["url"], web.secrets) == ("${secret.url}", {"url": "http://a/?k=1"})


@given(st.text('/*,]}"\\ a', max_size=12))
def test_import_takes_no_text_for_a_comment(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "mcp.json"
    path.write_text(f'{{"mcpServers": {{"a": {{"command": "x", /* " */ "args": [{json.dumps(text)},], // "\n}}}}}}')
    assert read_entries(path)[0].keys["args"] == [text]


@given(st.lists(st.text("a: \n", min_size=1)), st.sampled_from(["\n", "\r\n"]), st.integers(1, 9))
def test_events_are_the_same_however_the_stream_is_cut(texts, ending, size):
    lines = [line for text in texts for line in (": note", *(f"data: {each}" for each in text.split("\n")), "")]
    stream, events = "".join(line + ending for line in lines).encode(), Events()
    found = [event for at in range(0, len(stream), size) for event in events.feed(stream[at : at + size])]
    assert found == [(b"message", text.encode()) for text in texts]


@pytest.mark.anyio
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_a_private_address_is_not_reached(host):
    with remote_server() as depot:
        connection = HttpConnection(Server(label="It", url=depot.url.replace("127.0.0.1", host)), Egress(""), None)
        with pytest.raises(FetchFailed, match="TOOLPANE_ALLOW_HOSTS"):
            await connection.open()
    assert depot.requests == []


@pytest.mark.parametrize(
    ("status", "sent", "words"), [(404, 2, "Shipped."), (400, 1, "lost its session"), (502, 1, "502")]
)
def test_a_call_is_sent_again_only_if_its_session_was_unknown(tmp_path, status, sent, words):
    calls = []

    def answer(request):
        if b"tools/call" in request.body and calls.append(request) is None and len(calls) == 1:
            return status, {}, b""
        code, headers, body = depot.answer(request)
        return code, headers | {"mcp-session-id": "one"}, body

    with (
        remote_server() as depot,
        service(answer) as front,
        Client(server_app(tmp_path, url=f"{front.url}/mcp")) as client,
    ):
        assert words in client.call("ship").text and len(calls) == sent


def test_a_server_that_lists_nothing_until_its_user_connects_offers_the_link(tmp_path):
    with (
        remote_server(oauth=True) as depot,
        Client(server_app(tmp_path / "depot", url=depot.url, auth="user")) as client,
    ):
        assert "/sites/local/connect/depot" in client.call("connect_account").text
