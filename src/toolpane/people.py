"""Who makes a call, and in which site."""

import unicodedata
from typing import Any, Literal

from msgspec import Struct

Role = Literal["viewer", "auditor", "member", "admin"]
# Those who may read a site's approvals and its audit log.
AUDITING_ROLES = ("auditor", "admin")


def with_article(role: str) -> str:
    return f"an {role}" if role[0] in "aeiou" else f"a {role}"


def normal_email(email: str) -> str:
    """Return an address as it is stored and compared. Keyboards differ in how they encode an accent."""
    return unicodedata.normalize("NFC", email.strip().lower())


class User(Struct, frozen=True):
    """A person, with their role and groups in the site of the call."""

    id: str
    email: str
    role: Role
    groups: tuple[str, ...] = ()

    @property
    def only_reads(self) -> bool:
        return self.role in ("viewer", "auditor")

    def as_json(self) -> dict[str, Any]:
        """Give the fields that an app is told of."""
        return {"id": self.id, "email": self.email, "role": self.role, "groups": list(self.groups)}


class Visitor(User, frozen=True, kw_only=True):
    """Someone who chats with one agent through its widget, and has no account."""

    agent_id: str
    # The `id` of each `AgentTool` that an admin has listed for the widget.
    tools: frozenset[str]


class Anonymous(User, frozen=True):
    """Whoever calls a public endpoint."""


class Site(Struct, frozen=True):
    id: str
    slug: str
