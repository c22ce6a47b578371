"""How to reach another MCP server, and what it offers."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from toolpane.errors import NotConnected

MODERN = "2026-07-28"
# These start with `initialize`. The first is offered to a peer that asks for any other.
LEGACY = ("2025-11-25", "2025-06-18", "2025-03-26")

SECRET = re.compile(r"\$\{secret\.([^{}\s]{1,200})\}")

Pairs = tuple[tuple[str, str], ...]


class OAuthClient(Struct, frozen=True):
    """A client that was registered by hand at an authorization server."""

    issuer: str
    id: str
    secret: str = ""


class Server(Struct, frozen=True, kw_only=True, cache_hash=True):
    """A way to one MCP server. Equal ones can share a process or a session."""

    # What messages call it.
    label: str
    transport: Literal["stdio", "http", "sse"] = "http"
    command: str = ""
    args: tuple[str, ...] = ()
    env: Pairs = ()
    cwd: str = ""
    url: str = ""
    headers: Pairs = ()
    # The revision to speak, in place of finding one.
    protocol: str | None = None
    # Whether each person connects their own account by OAuth.
    has_accounts: bool = False
    client: OAuthClient | None = None
    scopes: tuple[str, ...] = ()
    # Whether all of a site's callers use one process or session.
    shared: bool = False
    # Whether an agent's author gave it, and not an installed app. Such a one has no pins, views or `${secret.NAME}`.
    is_agents: bool = False
    max_bytes: int = 20_000_000
    # The values that `filled` has put in, which must not be shown.
    secrets: tuple[str, ...] = ()

    @property
    def secret_names(self) -> list[str]:
        texts = [self.url, *self.args, *(value for _, value in (*self.env, *self.headers))]
        texts += [self.client.id, self.client.secret] if self.client else []
        return list(dict.fromkeys(name for text in texts for name in SECRET.findall(text)))

    def filled(self, secrets: Mapping[str, str]) -> "Server":
        """Make a copy with the value of each `${secret.NAME}` in its place."""

        def fill(text: str) -> str:
            return SECRET.sub(lambda found: secrets[found[1]], text)

        return replace(
            self,
            url=fill(self.url),
            args=tuple(map(fill, self.args)),
            env=tuple((name, fill(value)) for name, value in self.env),
            headers=tuple((name, fill(value)) for name, value in self.headers),
            client=self.client and replace(self.client, id=fill(self.client.id), secret=fill(self.client.secret)),
            secrets=tuple(secrets.values()),
        )

    def without_accounts(self) -> "Server":
        """Make the copy that a widget's visitor reaches, who has no account to connect."""
        return replace(self, has_accounts=False)

    def masked(self, text: str) -> str:
        lines = {line.strip() for secret in self.secrets for line in secret.splitlines()}
        # People store `Bearer TOKEN` whole, and servers print the token alone.
        parts = lines | {line.rpartition(" ")[2] for line in lines}
        for part in sorted(parts, key=len, reverse=True):
            text = text.replace(part, "***") if len(part) >= 4 else text
        return text


class MissingSecret(NotConnected):
    """A `server.yml` names a secret that has no value."""


class Definitions(Struct, frozen=True, kw_only=True):
    """What a server says of itself, in its own JSON. A version pins this."""

    tools: dict[str, dict[str, Any]] = {}
    prompts: dict[str, dict[str, Any]] = {}
    instructions: str = ""
    # The names of those of its capabilities that are passed on.
    capabilities: tuple[str, ...] = ()
    # The version that these replaced, so that a server which changes back still makes a later version.
    follows: str = ""
