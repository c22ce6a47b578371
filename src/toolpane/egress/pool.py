"""An aiohttp client for connections that last, under the same address policy. It costs a quarter of httpx2's CPU."""

import socket

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult

from toolpane.egress.addresses import AddressPolicy

CONNECT_SECONDS = 10


def guarded_pool(policy: AddressPolicy) -> aiohttp.ClientSession:
    """Make the client. It resolves no host that is an address already, so the caller must check such a one."""
    # Many servers close a connection after five idle seconds, and a request that meets that cannot be sent again.
    connector = aiohttp.TCPConnector(resolver=_Resolver(policy), use_dns_cache=False, limit=0, keepalive_timeout=4)
    return aiohttp.ClientSession(
        connector=connector,
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
        auto_decompress=False,
        headers={"accept-encoding": "identity"},
    )


class _Resolver(AbstractResolver):
    def __init__(self, policy: AddressPolicy) -> None:
        self._policy = policy

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in await self._policy.addresses(host, port)
        ]

    async def close(self) -> None:
        """It holds nothing."""
