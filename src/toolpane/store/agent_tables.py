"""The tables of agents and their conversations."""

from sqlalchemy import Boolean, Column, Double, Index, Integer, Table, Text, UniqueConstraint

from toolpane.store.tables import Json, metadata, owner, required

# Those that people made. An agent that an app declares has no row, so nothing refers to this table.
agents = Table(
    "agents",
    metadata,
    required("id", primary_key=True),
    owner("site_id", "sites.id"),
    required("name"),
    required("author_id"),
    required("updated_at", Double),
    required("definition", Json),
    UniqueConstraint("site_id", "name"),
)

# An agent has a row here while its widget is on.
widgets = Table(
    "widgets",
    metadata,
    required("agent_id", primary_key=True),
    owner("site_id", "sites.id", index=True),
    required("key_hash", unique=True),
    required("origins", Json),
    required("tools", Json),
)

conversations = Table(
    "conversations",
    metadata,
    required("id", primary_key=True),
    owner("site_id", "sites.id"),
    required("agent_id"),
    # A member's id or a visitor's.
    required("user_id"),
    required("title"),
    required("status"),
    required("updated_at", Double),
    required("revision", Integer),
    # How many entries it has.
    required("length", Integer),
    required("stopped", Boolean),
    Column("lease", Text),
    # When the sweep must next look at the row: the end of a lease, or a Loader's next poll.
    Column("due_at", Double, index=True),
    # The ask, or the remote server to connect to, that a paused turn waits for.
    Column("waits_for", Text, index=True),
    required("turn", Json),
    Index(None, "user_id", "site_id", "updated_at"),
    Index(None, "user_id", "status"),
)

entries = Table(
    "entries",
    metadata,
    owner("conversation_id", "conversations.id", primary_key=True),
    required("number", Integer, primary_key=True, autoincrement=False),
    # The conversation's, when this entry last changed.
    required("revision", Integer),
    required("entry", Json),
    # The model's reply as pydantic-ai has it, with what a provider wants back, such as signed reasoning.
    Column("response", Text),
    Column("surface", Json),
    Index(None, "conversation_id", "revision"),
)
