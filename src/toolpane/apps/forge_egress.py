"""Where a manifest lets `fetch` go. This catches mistakes: other HTTP libraries go around it."""

from urllib.parse import urlsplit

from msgspec import Struct

from toolpane.apps.fields import Fields
from toolpane.documents import Mapping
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
        if (wanted := _origin(url)) is None:
            raise Refused("`fetch` needs a whole URL, starting with https:// or http://.")
        if not any(each.covers(wanted) for each in self.origins):
            port = "" if wanted.port == _PORTS[wanted.scheme] else f":{wanted.port}"
            raise Refused(
                f"The app may not fetch from {wanted.scheme}://{wanted.host}{port}. "
                "Add that to `permissions.external.fetch.backend` in its manifest."
            )


def read_egress(external: Fields, remotes: dict[str, str]) -> EgressList | None:
    """None where the manifest allows every address."""
    entries, origins = external.section("fetch").sequence("backend"), []
    for entry, place in zip(entries, entries.places, strict=True):
        listed = entry.get("address") or remotes.get(str(entry.get("remote"))) if isinstance(entry, Mapping) else entry
        if listed == "*":
            return None
        if origin := listed and _origin(str(listed) if "://" in str(listed) else f"https://{listed}"):
            origins.append(origin)
        else:
            external.report.warning(place, "this is neither an address nor a declared remote, so it allows nothing")
    return EgressList(tuple(origins))


def _origin(url: str) -> Origin | None:
    try:
        parts = urlsplit(url)
        is_whole = parts.scheme in _PORTS and parts.hostname
        return Origin(parts.scheme, parts.hostname or "", parts.port or _PORTS[parts.scheme]) if is_whole else None
    except ValueError:
        return None
