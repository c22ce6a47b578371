import gzip
from contextlib import asynccontextmanager

import pytest

from tests.loopback import service
from toolpane.automations.host import Request
from toolpane.egress import Egress, FetchFailed
from toolpane.egress.addresses import AddressPolicy
from toolpane.runners.fetch import send

pytestmark = pytest.mark.anyio


def resolving_to(*addresses):
    async def resolver(host, port):
        return list(addresses)

    return resolver


@asynccontextmanager
async def egress(allowed):
    """Every name resolves to loopback, so no test can reach past this machine."""
    client = Egress(allowed, resolving_to("127.0.0.1"))
    try:
        yield client
    finally:
        await client.close()


@pytest.mark.parametrize(
    "address",
    "127.0.0.1 10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 0.0.0.0 224.0.0.1 :: ::1 fe80::1 fc00::1 "  # noqa: SIM905
    "fec0::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::10.0.0.1".split(),
)
async def test_the_policy_refuses_a_name_with_any_private_address(address):
    # The policy only decides. It connects to nothing.
    with pytest.raises(PermissionError, match="TOOLPANE_ALLOW_HOSTS"):
        await AddressPolicy("", resolving_to("93.184.215.14", address)).addresses("name.test", 443)


@pytest.mark.parametrize(
    ("allowed", "address"),
    [("", "93.184.215.14"), ("a, Name.test", "10.0.0.1"), ("name.test:443", "::1"), ("10.0.0.0/8", "10.0.0.1")],
)
async def test_the_policy_passes_public_and_allowed_hosts(allowed, address):
    assert await AddressPolicy(allowed, resolving_to(address)).addresses("name.test", 443) == [address]


async def test_a_redirect_is_checked_like_the_first_request():
    def redirect(request):
        return 302, {"location": f"http://inside.test:{request.server.server_port}/"}, b""

    with service(redirect) as server:
        async with egress("front.test") as client:
            with pytest.raises(FetchFailed, match="private or link-local"):
                await send(client, Request("GET", f"http://front.test:{server.server_port}/", {}, None, None, 10))
    assert [request.headers["host"].partition(":")[0] for request in server.requests] == ["front.test"]


async def test_no_cookie_passes_from_one_fetch_to_the_next():
    with service(lambda request: (200, {"set-cookie": "who=first"}, b"ok")) as server:
        async with egress(server.host) as client:
            assert [(await client.fetch("GET", server.url)).text for _ in range(2)] == ["ok", "ok"]
    assert server.requests[1].headers["cookie"] is None


async def test_the_size_limit_counts_what_a_body_expands_to():
    with service(lambda request: (200, {"content-encoding": "gzip"}, gzip.compress(b"0" * 5000))) as server:
        async with egress(server.host) as client:
            assert len((await client.fetch("GET", server.url)).content) == 5000
            with pytest.raises(FetchFailed, match="limit of 1,000 bytes"):
                await client.fetch("GET", server.url, max_bytes=1000)


async def test_an_error_does_not_quote_a_header():
    with service(lambda request: (200, {}, b"")) as server:
        async with egress(server.host) as client:
            with pytest.raises(FetchFailed, match="a header is not valid") as raised:
                await client.fetch("GET", server.url, headers={"authorization": "hunter2\r\nx: y"})
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
async def test_a_reply_may_have_a_header_that_is_not_ascii(encoding):
    named = 'attachment; filename="résumé.pdf"'
    headers = {"Content-Disposition": named.encode(encoding).decode("latin-1"), "Content-Encoding": "gzip"}
    with service(lambda request: (200, headers, gzip.compress(b"ok"))) as server:
        async with egress(server.host) as client:
            response = await client.fetch("GET", server.url)
    assert (response.headers["content-disposition"], response.text) == (named, "ok")
