"""Approval rules: a site's as JSON, edits and escalation of asks, numbered decisions, and standing approvals."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    _extend_asks()
    _number_decisions()
    _add_standing_approvals()
    connection = op.get_bind()
    rewrite = sa.text("UPDATE switches SET approval = :rules WHERE approval = :word")
    for word in connection.scalars(sa.text("SELECT DISTINCT approval FROM switches WHERE approval IS NOT NULL")).all():
        connection.execute(rewrite, {"word": word, "rules": json.dumps([{"by": word}])})


def _extend_asks() -> None:
    op.add_column("asks", sa.Column("revision", sa.Integer, nullable=False, server_default="0"))
    for table, column in [
        ("asks", "escalated_to"),
        ("asks", "call_hash"),
        ("ask_bodies", "edits"),
        ("ask_bodies", "briefings"),
    ]:
        op.add_column(table, sa.Column(column, sa.Text))
    for columns in (["escalated_to", "site_id", "status", "created_at"], ["call_hash", "started_at"]):
        is_set = sa.text(f"{columns[0]} IS NOT NULL")
        op.create_index(f"asks_{'_'.join(columns)}_ix", "asks", columns, sqlite_where=is_set, postgresql_where=is_set)


def _number_decisions() -> None:
    """Each stage has had one decision, so a decision's number is that of its stage."""
    op.execute("CREATE TABLE old_decisions AS SELECT * FROM decisions")
    op.drop_table("decisions")
    op.create_table(
        "decisions",
        *(sa.Column(name, sa.Text, nullable=False) for name in ("ask_id", "user_id", "email", "verdict", "comment")),
        *(sa.Column(name, sa.Integer, nullable=False, autoincrement=False) for name in ("number", "revision", "stage")),
        sa.Column("at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("ask_id", "number", name="decisions_pk"),
        sa.ForeignKeyConstraint(["ask_id"], ["asks.id"], name="decisions_ask_id_fk", ondelete="CASCADE"),
    )
    op.create_index("decisions_user_id_at_ix", "decisions", ["user_id", "at"])
    kept = "ask_id, stage, user_id, email, verdict, comment, at"
    op.execute(f"INSERT INTO decisions ({kept}, number, revision) SELECT {kept}, stage, 0 FROM old_decisions")
    op.drop_table("old_decisions")


def _add_standing_approvals() -> None:
    texts = ["id", "site_id", "app", "version", "tool", "rule_id", "why", "approver", "ask_id", "comment"]
    texts += ["caller_id", "caller_email", "giver_id", "giver_email"]
    op.create_table(
        "standing_approvals",
        *(sa.Column(name, sa.Text, nullable=False) for name in texts),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("created_at", "expires_at")),
        sa.PrimaryKeyConstraint("id", name="standing_approvals_pk"),
        *(
            sa.ForeignKeyConstraint(
                [person, "site_id"],
                ["members.user_id", "members.site_id"],
                name=f"standing_approvals_{person}_fk",
                ondelete="CASCADE",
            )
            for person in ("caller_id", "giver_id")
        ),
    )
    op.create_index("standing_approvals_site_id_caller_id_ix", "standing_approvals", ["site_id", "caller_id"])
