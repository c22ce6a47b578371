"""An httpx2 client whose every connection, a redirect's too, is checked at the moment it is made."""

import ssl
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpcore2
import httpx2

from toolpane.egress.addresses import AddressPolicy


def guarded_client(policy: AddressPolicy, **options: Any) -> httpx2.AsyncClient:
    # One client serves many sites, so it must not carry a cookie from one request to the next.
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    return httpx2.AsyncClient(transport=_Transport(policy), cookies=no_cookies, trust_env=False, **options)


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


class _Transport(httpx2.AsyncHTTPTransport):
    def __init__(self, policy: AddressPolicy) -> None:
        # httpx2 has no option for the network backend, so the pool that it would make is made here.
        self._pool = httpcore2.AsyncConnectionPool(
            _tls(),
            max_connections=None,
            max_keepalive_connections=50,
            keepalive_expiry=4,
            network_backend=_Backend(policy),
        )


class _Backend(httpcore2.AnyIOBackend):
    def __init__(self, policy: AddressPolicy) -> None:
        self._policy = policy

    async def connect_tcp(self, host: str, port: int, *args: Any, **options: Any) -> httpcore2.AsyncNetworkStream:
        try:
            *earlier, last = await self._policy.addresses(host, port)
        except (OSError, OverflowError) as error:
            raise httpcore2.ConnectError(str(error)) from None
        for address in earlier:
            try:
                return await super().connect_tcp(address, port, *args, **options)
            except httpcore2.ConnectError:
                continue
        return await super().connect_tcp(last, port, *args, **options)
