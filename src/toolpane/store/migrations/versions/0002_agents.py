"""Agents, widgets and conversations."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _in_site(table: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name=f"{table}_site_id_fk", ondelete="CASCADE")


def upgrade() -> None:
    op.create_table(
        "agents",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("site_id", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("author_id", sa.Text, nullable=False),
        sa.Column("updated_at", sa.Double, nullable=False),
        sa.Column("definition", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="agents_pk"),
        sa.UniqueConstraint("site_id", "name", name="agents_site_id_name_uq"),
        _in_site("agents"),
    )
    op.create_table(
        "widgets",
        sa.Column("agent_id", sa.Text, nullable=False),
        sa.Column("site_id", sa.Text, nullable=False),
        sa.Column("key_hash", sa.Text, nullable=False),
        sa.Column("origins", sa.Text, nullable=False),
        sa.Column("tools", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("agent_id", name="widgets_pk"),
        sa.UniqueConstraint("key_hash", name="widgets_key_hash_uq"),
        _in_site("widgets"),
    )
    op.create_index("widgets_site_id_ix", "widgets", ["site_id"])
    op.create_table(
        "conversations",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("site_id", sa.Text, nullable=False),
        sa.Column("agent_id", sa.Text, nullable=False),
        sa.Column("user_id", sa.Text, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("updated_at", sa.Double, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("length", sa.Integer, nullable=False),
        sa.Column("stopped", sa.Boolean, nullable=False),
        sa.Column("lease", sa.Text),
        sa.Column("due_at", sa.Double),
        sa.Column("waits_for", sa.Text),
        sa.Column("turn", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="conversations_pk"),
        _in_site("conversations"),
    )
    op.create_index("conversations_user_id_status_ix", "conversations", ["user_id", "status"])
    op.create_index("conversations_due_at_ix", "conversations", ["due_at"])
    op.create_index("conversations_waits_for_ix", "conversations", ["waits_for"])
    op.create_index(
        "conversations_user_id_site_id_updated_at_ix", "conversations", ["user_id", "site_id", "updated_at"]
    )
    op.create_table(
        "entries",
        sa.Column("conversation_id", sa.Text, nullable=False),
        sa.Column("number", sa.Integer, nullable=False, autoincrement=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("entry", sa.Text, nullable=False),
        sa.Column("response", sa.Text),
        sa.Column("surface", sa.Text),
        sa.PrimaryKeyConstraint("conversation_id", "number", name="entries_pk"),
        sa.ForeignKeyConstraint(
            ["conversation_id"], ["conversations.id"], name="entries_conversation_id_fk", ondelete="CASCADE"
        ),
    )
    op.create_index("entries_conversation_id_revision_ix", "entries", ["conversation_id", "revision"])
