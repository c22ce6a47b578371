"""Limits to groups, and connections that are for a whole site."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "allowed_groups",
        sa.Column("site_id", sa.Text, nullable=False),
        sa.Column("app", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("groups", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("site_id", "app", "name", name="allowed_groups_pk"),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name="allowed_groups_site_id_fk", ondelete="CASCADE"),
    )
    # SQLite cannot drop a NOT NULL, and to make the table anew would delete the tokens that refer to it.
    op.drop_index("connections_site_id_app_ix")
    op.alter_column("connections", "app", new_column_name="required_app")
    op.add_column("connections", sa.Column("app", sa.Text))
    op.execute("UPDATE connections SET app = required_app")
    op.drop_column("connections", "required_app")
    op.create_index("connections_site_id_app_ix", "connections", ["site_id", "app"])
