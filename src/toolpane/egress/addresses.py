"""Which addresses the server may connect to."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from toolpane.errors import Refused

Resolver = Callable[[str, int], Awaitable[list[str]]]

_NAT64 = ip_network("64:ff9b::/96")


async def resolve(host: str, port: int) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(each[4][0]) for each in found))


class AddressPolicy:
    def __init__(self, allowed: str | None, resolver: Resolver) -> None:
        entries = [entry.strip().lower() for entry in (allowed or "").split(",")]
        self._allows_all = allowed is None
        self._hosts = {entry.replace("[", "").replace("]", "") for entry in entries if "/" not in entry}
        try:
            self._networks = [ip_network(entry, strict=False) for entry in entries if "/" in entry]
        except ValueError as error:
            raise Refused(f"TOOLPANE_ALLOW_HOSTS takes hosts and networks, not URLs: {error}.") from None
        self._resolver = resolver

    async def addresses(self, host: str, port: int) -> list[str]:
        """Resolve a host, or refuse it. Connecting to these addresses, not the name, leaves no lookup to rig."""
        found = await self._resolver(host, port)
        is_listed = self._allows_all or not self._hosts.isdisjoint([host.lower(), f"{host.lower()}:{port}"])
        if is_listed or all(self._allows(ip_address(address)) for address in found):
            return found
        raise PermissionError(
            "it has a private or link-local address. The operator can allow it in TOOLPANE_ALLOW_HOSTS."
        )

    def _allows(self, address: IPv4Address | IPv6Address) -> bool:
        if isinstance(address, IPv6Address):
            translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
            address = address.ipv4_mapped or address.sixtofour or translated or address
        is_site_local = isinstance(address, IPv6Address) and address.is_site_local
        is_public = address.is_global and not (address.is_multicast or address.is_reserved or is_site_local)
        return is_public or any(address in network for network in self._networks)
