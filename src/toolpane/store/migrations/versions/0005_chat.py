"""The secrets of a conversation's entries, and the asks that it has gone on without."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("conversations", sa.Column("deferred", sa.Text))
    op.add_column("entries", sa.Column("sealed", sa.LargeBinary))
