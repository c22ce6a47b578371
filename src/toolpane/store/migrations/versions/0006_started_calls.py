"""The calls that are under way, and the allowances of calls that workers share."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "started_calls",
        sa.Column("worker", sa.Text, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False, autoincrement=False),
        sa.Column("record", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("worker", "number", name="started_calls_pk"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "call_allowances",
        sa.Column("user_id", sa.Text, nullable=False),
        sa.Column("paid_off_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("user_id", name="call_allowances_pk"),
    )
