"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "audit",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("site_id", sa.Text),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("door", sa.Text, nullable=False),
        sa.Column("event", sa.Text, nullable=False),
        sa.Column("app", sa.Text),
        sa.Column("version", sa.Text),
        sa.Column("target", sa.Text),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("milliseconds", sa.Double),
        sa.Column("ask_id", sa.Text),
        sa.Column("detail", sa.Text),
        sa.PrimaryKeyConstraint("id", name="audit_pk"),
    )
    op.create_index("audit_site_id_id_ix", "audit", ["site_id", "id"])
    has_ask = sa.text("ask_id IS NOT NULL")
    op.create_index(
        "audit_ask_id_site_id_ix", "audit", ["ask_id", "site_id"], sqlite_where=has_ask, postgresql_where=has_ask
    )
    may_link = sa.text("door = 'follow-up' AND length(detail) < 100")
    op.create_index("audit_detail_ix", "audit", ["detail"], sqlite_where=may_link, postgresql_where=may_link)
    op.create_table(
        "clients",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("redirect_uris", sa.Text, nullable=False),
        sa.Column("secret_hash", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("was_allowed", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("id", name="clients_pk"),
    )
    op.create_index("clients_was_allowed_created_at_ix", "clients", ["was_allowed", "created_at"])
    op.create_table(
        "facts",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("value", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("name", name="facts_pk"),
    )
    op.create_table(
        "sign_in_attempts",
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("count", sa.Integer, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("subject", name="sign_in_attempts_pk"),
    )
    op.create_table(
        "signals",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("topic", sa.Text, nullable=False),
        sa.Column("sender", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id", name="signals_pk"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "sites",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("slug", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("image_hosts", sa.Text),
        sa.PrimaryKeyConstraint("id", name="sites_pk"),
        sa.UniqueConstraint("slug", name="sites_slug_uq"),
    )
    op.create_table(
        "users",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("email", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("is_org_admin", sa.Boolean, nullable=False),
        sa.Column("password_hash", sa.Text),
        sa.Column("vouched_by", sa.Text),
        sa.Column("oidc_issuer", sa.Text),
        sa.Column("oidc_subject", sa.Text),
        sa.PrimaryKeyConstraint("id", name="users_pk"),
        sa.UniqueConstraint("email", name="users_email_uq"),
    )
    op.create_index("users_oidc_issuer_oidc_subject_ix", "users", ["oidc_issuer", "oidc_subject"], unique=True)
    op.create_table(
        "versions",
        sa.Column("number", SERIAL, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("app", sa.Text, nullable=False),
        sa.Column("app_id", sa.Text, nullable=False),
        sa.Column("added_at", sa.Double, nullable=False),
        sa.Column("archive", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("number", name="versions_pk"),
        sa.UniqueConstraint("digest", name="versions_digest_uq"),
        sqlite_autoincrement=True,
    )
    op.create_index("versions_app_ix", "versions", ["app"])
    op.create_table(
        "asks",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("site_id", sa.Text, nullable=False),
        sa.Column("app", sa.Text, nullable=False),
        sa.Column("version", sa.Text, nullable=False),
        sa.Column("tool", sa.Text, nullable=False),
        sa.Column("caller_id", sa.Text, nullable=False),
        sa.Column("caller_email", sa.Text, nullable=False),
        sa.Column("external", sa.Boolean, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.Column("answered_by", sa.Text),
        sa.Column("on_action", sa.Text),
        sa.Column("fingerprint", sa.Text),
        sa.Column("due_at", sa.Double),
        sa.Column("lease", sa.Text),
        sa.Column("started_at", sa.Double),
        sa.Column("closed_at", sa.Double),
        sa.Column("answerer_id", sa.Text),
        sa.Column("next_id", sa.Text),
        sa.Column("answer", sa.Text),
        sa.Column("loaders", sa.Text),
        sa.Column("arguments", sa.Text),
        sa.Column("state", sa.Text),
        sa.Column("result", sa.Text),
        sa.Column("content", sa.Text, nullable=False),
        sa.Column("surface", sa.Text, nullable=False),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name="asks_site_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="asks_pk"),
        sa.UniqueConstraint("fingerprint", name="asks_fingerprint_uq"),
    )
    op.create_index("asks_answerer_id_closed_at_ix", "asks", ["answerer_id", "closed_at"])
    op.create_index("asks_caller_id_closed_at_ix", "asks", ["caller_id", "closed_at"])
    op.create_index("asks_caller_id_status_created_at_ix", "asks", ["caller_id", "status", "created_at"])
    op.create_index("asks_due_at_ix", "asks", ["due_at"])
    op.create_index(
        "asks_site_id_answered_by_status_created_at_ix", "asks", ["site_id", "answered_by", "status", "created_at"]
    )
    op.create_table(
        "deliveries",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("site_id", sa.Text, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Column("tries", sa.Integer, nullable=False),
        sa.Column("due_at", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name="deliveries_site_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="deliveries_pk"),
    )
    op.create_index("deliveries_due_at_ix", "deliveries", ["due_at"])
    op.create_table(
        "links",
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("email", sa.Text),
        sa.Column("site_id", sa.Text),
        sa.Column("role", sa.Text),
        sa.Column("groups", sa.Text),
        sa.Column("issuer_id", sa.Text),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(["issuer_id"], ["users.id"], name="links_issuer_id_fk", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name="links_site_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("hash", name="links_pk"),
    )
    op.create_table(
        "members",
        sa.Column("site_id", sa.Text, nullable=False),
        sa.Column("user_id", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("groups", sa.Text, nullable=False),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name="members_site_id_fk", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="members_user_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("site_id", "user_id", name="members_pk"),
    )
    op.create_index("members_user_id_ix", "members", ["user_id"])
    op.create_table(
        "products",
        sa.Column("site_id", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("base_url", sa.Text),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name="products_site_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("site_id", "name", name="products_pk"),
    )
    op.create_table(
        "secrets",
        sa.Column("site_id", sa.Text, nullable=False),
        sa.Column("holder", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name="secrets_site_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("site_id", "holder", "name", name="secrets_pk"),
    )
    op.create_table(
        "sessions",
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("user_id", sa.Text, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="sessions_user_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("hash", name="sessions_pk"),
    )
    op.create_index("sessions_expires_at_ix", "sessions", ["expires_at"])
    op.create_index("sessions_user_id_ix", "sessions", ["user_id"])
    op.create_table(
        "storage",
        sa.Column("site_id", sa.Text, nullable=False),
        sa.Column("app", sa.Text, nullable=False),
        sa.Column("key", KEY, nullable=False),
        sa.Column("value", sa.Text, nullable=False),
        sa.Column("expires_at", sa.Double),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name="storage_site_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("site_id", "app", "key", name="storage_pk"),
    )
    op.create_table(
        "switches",
        sa.Column("site_id", sa.Text, nullable=False),
        sa.Column("app", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("exposed", sa.Boolean, nullable=False),
        sa.Column("public", sa.Boolean, nullable=False),
        sa.Column("approval", sa.Text),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name="switches_site_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("site_id", "app", "name", name="switches_pk"),
    )
    op.create_table(
        "connections",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("site_id", sa.Text, nullable=False),
        sa.Column("user_id", sa.Text, nullable=False),
        sa.Column("app", sa.Text, nullable=False),
        sa.Column("client_id", sa.Text),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("scopes", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(
            ["site_id", "user_id"],
            ["members.site_id", "members.user_id"],
            name="connections_site_id_fk",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name="connections_pk"),
    )
    op.create_index("connections_client_id_ix", "connections", ["client_id"])
    op.create_index("connections_site_id_app_ix", "connections", ["site_id", "app"])
    op.create_index("connections_user_id_ix", "connections", ["user_id"])
    op.create_table(
        "installations",
        sa.Column("site_id", sa.Text, nullable=False),
        sa.Column("app", sa.Text, nullable=False),
        sa.Column("product", sa.Text, nullable=False),
        sa.Column("version", sa.Text, nullable=False),
        sa.Column("installed_at", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(
            ["site_id", "product"],
            ["products.site_id", "products.name"],
            name="installations_site_id_fk",
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(["version"], ["versions.digest"], name="installations_version_fk"),
        sa.PrimaryKeyConstraint("site_id", "app", "product", name="installations_pk"),
    )
    op.create_index("installations_app_ix", "installations", ["app"])
    op.create_table(
        "tokens",
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("connection_id", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("expires_at", sa.Double),
        sa.Column("used_at", sa.Double),
        sa.Column("terms", sa.Text),
        sa.ForeignKeyConstraint(
            ["connection_id"], ["connections.id"], name="tokens_connection_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("hash", name="tokens_pk"),
    )
    op.create_index("tokens_connection_id_ix", "tokens", ["connection_id"])
    op.create_index("tokens_expires_at_ix", "tokens", ["expires_at"])
