"""The origins that an app may fetch from. This catches mistakes: other HTTP libraries go around it."""

from urllib.parse import urlsplit

from msgspec import Struct

from toolpane.errors import Refused

_PORTS = {"http": 80, "https": 443}


class Origin(Struct, frozen=True):
    scheme: str
    host: str
    port: int | None

    def covers(self, other: "Origin") -> bool:
        is_below = self.host.startswith("*.") and other.host.endswith(self.host[1:])
        return (self.scheme, self.port) == (other.scheme, other.port) and (is_below or self.host == other.host)


class EgressList(Struct, frozen=True):
    origins: tuple[Origin, ...]

    def check(self, url: str) -> None:
        if (wanted := origin_of(url)) is None:
            raise Refused("`fetch` needs a whole URL, starting with https:// or http://.")
        if not any(each.covers(wanted) for each in self.origins):
            port = "" if wanted.port == _PORTS[wanted.scheme] else f":{wanted.port}"
            raise Refused(
                f"The app may not fetch from {wanted.scheme}://{wanted.host}{port}. "
                "Add that to `permissions.external.fetch.backend` in its manifest."
            )


def origin_of(url: str) -> Origin | None:
    try:
        parts = urlsplit(url)
        is_whole = parts.scheme in _PORTS and parts.hostname
        return Origin(parts.scheme, parts.hostname or "", parts.port or _PORTS[parts.scheme]) if is_whole else None
    except ValueError:
        return None
