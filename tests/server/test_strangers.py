"""What requests that nobody has signed in for can hold of a server, and for how long."""

import selectors
import socket
from contextlib import ExitStack, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.people import MEMBER
from tests.servers import APPS, Server, eventually
from tests.sites.setup import PASSWORD, Setup
from toolpane.bodies import Budget

SMALL_LIMITS = """
from toolpane import bodies
bodies._strangers = bodies.Budget(5 * bodies.LEAST_BYTES)
from toolpane.server import protocol
protocol._long_heads = bodies.Budget(500_000)
protocol.BODY_SECONDS, protocol.LINGER_SECONDS = 4, 0
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    (setup := Setup(tmp_path_factory.mktemp("data"))).site("acme")
    setup.user(MEMBER, "acme", password=PASSWORD)
    setup.install(APPS / "office", "acme", expose=True)
    server = Server(setup.data, "serve")
    server.token = setup.token(MEMBER, "acme", "office")
    with server.patch(SMALL_LIMITS):
        yield server


@pytest.fixture
def send(server):
    with ExitStack() as stack:

        def send(data):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=20))
            connection.sendall(data)
            return connection

        yield send


def post(server, path, length, token=None):
    """The head of a request."""
    framing = f"Content-Length: {length}" if length else "Transfer-Encoding: chunked"
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", framing, f"Authorization: Bearer {token or server.token}"]
    return "\r\n".join([*lines, "", ""]).encode()


def read_to_the_end(connection):
    with connection.makefile("rb") as reply:
        return reply.read()


def readable(connections):
    with selectors.DefaultSelector() as selector:
        for each in connections:
            selector.register(each, selectors.EVENT_READ)
        return [key.fileobj for key, _ in selector.select(0)]


def test_a_body_over_its_routes_limit_is_refused_unread_and_its_connection_closed(server, send):
    limits = dict.fromkeys(["/login", "/register", "/token", "/revoke", "/widget/token"], 32_000)
    sent = [(send(post(server, path, n + 1)), n) for path, n in (limits | {"/mcp/office": 5_000_000}).items()]
    sent.append((send(post(server, "/login", None) + b"8000\r\n" + b"x" * 0x8000), 32_000))
    for connection, limit in sent:
        reply = read_to_the_end(connection).decode()
        assert reply.startswith("HTTP/1.1 413") and f"{limit:,} bytes" in reply


def test_a_body_that_stalls_is_given_up_on_and_a_connection_whose_body_came_late_is_kept(server, send):
    kept = send(post(server, "/nowhere", 1) + b"x")
    early = send(post(server, "/login", 40_000) + b"x" * 40_000)
    stalled = [send(post(server, path, 100) + b"x") for path in ("/login", "/mcp/office")]
    assert [read_to_the_end(each)[:12] for each in stalled] == [b"HTTP/1.1 408"] * 2
    for connection in (kept, early):
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        assert b"200 OK" in read_to_the_end(connection)


def test_past_the_budget_the_oldest_strangers_make_way_and_members_do_not(server, send):
    ping = b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}'
    member = send(post(server, "/mcp/office", 1_000_000) + ping.ljust(999_999))
    strangers = [send(post(server, "/token", 100) + b"x") for _ in range(20)]
    evicted = eventually(lambda: len(found := readable(strangers)) >= 15 and found)
    assert sum(each.recv(12) == b"HTTP/1.1 503" for each in evicted) == 15
    member.sendall(b" ")
    assert member.recv(12) == b"HTTP/1.1 200"
    assert server.http.post("/login", data={"email": MEMBER, "password": PASSWORD}).status_code == 303


@pytest.mark.parametrize("end", [b"", b"\r\n\r\n"], ids=["unfinished", "answered"])
def test_long_heads_share_a_budget(server, send, end):
    def is_closed(connection):
        connection.setblocking(False)
        with suppress(BlockingIOError), suppress(ConnectionError):
            while connection.recv(1000):
                pass
            return True
        return False

    strangers = [send(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nA: " + b"x" * 110_000 + end) for _ in range(10)]
    eventually(lambda: sum(map(is_closed, strangers)) == 6)
    assert server.http.get("/healthz", headers={"a": "x" * 50_000}).status_code == 200


@given(st.lists(st.tuples(st.integers(0, 5), st.none() | st.integers(0, 120))))
def test_a_budget_is_never_exceeded_and_evicts_no_more_than_it_must(steps):
    budget, held = Budget(100), {}

    def evictor(number):
        def evict():
            assert sum(held.values()) > 100 and next(iter(held)) == number
            del held[number]

        return evict

    evictors = list(map(evictor, range(6)))
    for number, size in steps:
        if size is None:
            held.pop(number, None)
            budget.release(evictors[number])
        else:
            held[number] = size
            budget.hold(evictors[number], size)
        assert sum(held.values()) <= 100
