"""Mail that waits, several webhooks for a site, and passkeys."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("sites", sa.Column("requires_passkey", sa.Boolean))
    op.add_column("users", sa.Column("is_muted", sa.Boolean))
    op.add_column("sessions", sa.Column("signed_in_at", sa.Double))
    op.add_column("asks", sa.Column("tells_of_end", sa.Boolean))
    op.add_column("decisions", sa.Column("passkey", sa.Boolean, nullable=False, server_default=sa.false()))
    # A site's one webhook was its secret of this name.
    op.add_column("deliveries", sa.Column("webhook_id", sa.Text, nullable=False, server_default="webhook"))
    op.create_table(
        "mails",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("email", sa.Text, nullable=False),
        sa.Column("event", sa.Text, nullable=False),
        sa.Column("tries", sa.Integer, nullable=False),
        sa.Column("site_id", sa.Text),
        sa.Column("user_id", sa.Text),
        sa.Column("ask_id", sa.Text),
        sa.Column("link_hash", sa.Text),
        sa.Column("sealed", sa.LargeBinary),
        sa.PrimaryKeyConstraint("id", name="mails_pk"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="mails_user_id_fk", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["link_hash"], ["links.hash"], name="mails_link_hash_fk", ondelete="CASCADE"),
    )
    op.create_index("mails_user_id_ix", "mails", ["user_id"])
    op.create_table(
        "passkeys",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("user_id", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("public_key", sa.LargeBinary, nullable=False),
        sa.Column("sign_count", sa.BigInteger, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("used_at", sa.Double),
        sa.PrimaryKeyConstraint("id", name="passkeys_pk"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="passkeys_user_id_fk", ondelete="CASCADE"),
    )
    op.create_index("passkeys_user_id_ix", "passkeys", ["user_id"])
