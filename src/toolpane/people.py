"""Who makes a call, and in which site."""

from typing import Literal

from msgspec import Struct

# Starts the id of whoever calls a public endpoint. No member's id has a colon.
ANONYMOUS = "anonymous:"
VISITOR = "visitor:"
Role = Literal["viewer", "member", "admin"]


class User(Struct, frozen=True):
    """A person, with their role and groups in the site of the call."""

    id: str
    email: str
    role: Role
    groups: tuple[str, ...] = ()


class Site(Struct, frozen=True):
    id: str
    slug: str
