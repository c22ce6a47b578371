"""A table of the forms that have been sent, and addresses in Unicode's form NFC."""

import unicodedata

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "submissions",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.Column("reply", sa.Text),
        sa.PrimaryKeyConstraint("id", name="submissions_pk"),
    )
    _compose_addresses()


def _compose_addresses() -> None:
    """Where both spellings have an account, the one in NFC keeps the address."""
    connection = op.get_bind()
    for name in ("users", "links"):
        table = sa.table(name, sa.column("email"))
        taken = set(connection.scalars(sa.select(table.c.email).where(table.c.email.is_not(None))))
        for email in sorted(taken):
            if (composed := unicodedata.normalize("NFC", email)) not in taken:
                connection.execute(table.update().where(table.c.email == email).values(email=composed))
                taken.add(composed)
