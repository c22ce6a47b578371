"""The one client for every URL that the server fetches on someone else's say."""

from __future__ import annotations

import asyncio
from functools import cached_property
from typing import TYPE_CHECKING, Any

from toolpane.egress.addresses import AddressPolicy, Resolver, resolve
from toolpane.errors import Refused

# httpx2 is imported on first use: most local runs fetch nothing, and should not wait for it.
if TYPE_CHECKING:
    import aiohttp
    import httpx2

MAX_BYTES = 10_000_000


class FetchFailed(Refused):
    """No usable response came. The message names the host, and never the rest of the URL."""

    status = 502


class Egress:
    def __init__(self, allowed: str | None, resolver: Resolver = resolve) -> None:
        """Make a client that may reach only the private hosts that `allowed` lists, or with None, all."""
        self._policy = AddressPolicy(allowed, resolver)

    def new_client(self, **options: Any) -> httpx2.AsyncClient:
        """A guarded client for a library that wants its own. The caller closes it."""
        from toolpane.egress.transport import guarded_client

        return guarded_client(self._policy, **options)

    async def fetch(
        self,
        method: str,
        url: str,
        *,
        seconds: float = 30,
        max_bytes: int = MAX_BYTES,
        **request: Any,
    ) -> httpx2.Response:
        """Send a request and read its whole response, following no redirect. `request` takes httpx2's options."""
        import httpx2

        host = "That URL"
        try:
            host = httpx2.URL(url).host or host
            async with (
                asyncio.timeout(seconds),
                self._client.stream(method, url, **request) as response,
            ):
                body = await _read(response, max_bytes)
        except TimeoutError:
            raise FetchFailed(f"{host} did not answer within {seconds:g} seconds.") from None
        except (httpx2.LocalProtocolError, httpx2.InvalidURL, UnicodeError):
            # The library's own message would quote the URL or the header, which may hold a secret.
            raise FetchFailed(f"{host} was not fetched: the URL or a header is not valid.") from None
        except httpx2.HTTPError as error:
            raise FetchFailed(f"{host} could not be fetched: {str(error) or type(error).__name__}") from None
        headers = [pair for pair in response.headers.raw if pair[0].lower() not in _TRANSFER_HEADERS]
        return httpx2.Response(response.status_code, headers=headers, content=body, request=response.request)

    async def close(self) -> None:
        if "_client" in vars(self):
            await self._client.aclose()
        if "pool" in vars(self):
            await self.pool.close()

    async def check(self, host: str, port: int) -> None:
        """Raise `OSError` for a host that may not be reached."""
        await self._policy.addresses(host, port)

    @cached_property
    def pool(self) -> aiohttp.ClientSession:
        """The client for other MCP servers. It guards names, so `check` a host first in case it is an address."""
        from toolpane.egress.pool import guarded_pool

        return guarded_pool(self._policy)

    @cached_property
    def _client(self) -> httpx2.AsyncClient:
        return self.new_client(timeout=None)


_TRANSFER_HEADERS = (b"content-encoding", b"content-length", b"transfer-encoding")


async def _read(response: httpx2.Response, max_bytes: int) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > max_bytes:
            raise FetchFailed(f"The response of {response.url.host} is over the limit of {max_bytes:,} bytes.")
    return bytes(body)
