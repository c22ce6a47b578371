import socket
import sys
from contextlib import ExitStack, suppress

import pytest

from tests.servers import APPS, TOOLPANE, Server
from toolpane.server.protocol import MAX_HEAD_BYTES

CHUNKED = b"POST /mcp/office HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n0\r\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("data"), "dev", APPS / "office") as server:
        yield server


@pytest.mark.parametrize(
    "start", [b"GET /", b"GET / HTTP/1.1\r\nCookie: ", CHUNKED + b"Trailing: "], ids=["url", "header", "trailer"]
)
def test_a_head_that_never_ends_is_refused(server, start):
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as connection:
        with suppress(ConnectionError):
            connection.sendall(start + b"x" * 4 * MAX_HEAD_BYTES)
        assert b"headers are over the limit" in connection.recv(1000)


def test_neither_a_long_body_nor_many_requests_count_towards_it(server):
    client, value = server.client("office"), "x" * 4 * MAX_HEAD_BYTES
    assert client.call("echo", value=value)["content"][0]["text"] == value
    replies = [server.http.get("/healthz", headers={"padding": "x" * 30_000}) for _ in range(40)]
    assert {reply.status_code for reply in replies} == {200}


def test_requests_that_are_sent_together_are_all_answered(server):
    request = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as connection:
        connection.sendall((request + b"\r\n") * 3 + request + b"Connection: close\r\n\r\n")
        with connection.makefile("rb") as replies:
            assert replies.read().count(b"200 OK") == 4


def test_a_connection_is_closed_when_idle_or_slow_but_not_while_it_waits_for_a_reply(tmp_path):
    server = Server(tmp_path, "dev", APPS / "office")
    script = "from toolpane.server import protocol\nprotocol.IDLE_SECONDS = 0.2\nimport toolpane.__main__"
    server.command = [sys.executable, "-c", script, *server.command[len(TOOLPANE) :]]
    with server, ExitStack() as stack:
        readers = []
        for sent in (b"", b"GET /healthz HT", b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=10))
            connection.sendall(sent)
            readers.append(stack.enter_context(connection.makefile("rb")))
        assert not server.client("office").call("block", seconds=1.5)["isError"]
        assert [b"200 OK" in each.read() for each in readers] == [False, False, True]
