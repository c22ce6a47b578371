import socket
from contextlib import suppress

import pytest

from tests.servers import APPS, Server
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
