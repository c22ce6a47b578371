"""Every table. A change here needs a migration; a test compares the two.

Times are seconds since the epoch.
"""

from typing import Any

import msgspec
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    text,
)
from sqlalchemy.engine import Dialect

from toolpane import jsontext
from toolpane.approval import Approver

metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_pk",
        "fk": "%(table_name)s_%(column_0_name)s_fk",
        "uq": "%(table_name)s_%(column_0_N_name)s_uq",
        "ix": "%(table_name)s_%(column_0_N_name)s_ix",
    }
)


class Json(TypeDecorator[Any]):
    """JSON in a text column. SQLite would turn `1.0` into `1` in a column declared as JSON."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else jsontext.dumps(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else msgspec.json.decode(value)


class ApproverWord(TypeDecorator[Approver]):
    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Approver | None, dialect: Dialect) -> str | None:
        return str(value) if value else None

    def process_result_value(self, value: str | None, dialect: Dialect) -> Approver | None:
        return Approver.parse(value) if value else None


Serial = BigInteger().with_variant(Integer(), "sqlite")
# Sorts by code point on both databases, which prefix queries rely on.
Key = Text().with_variant(Text(collation="C"), "postgresql")


def required(name: str, kind: Any = Text, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def owner(name: str, target: str, **options: Any) -> Column[Any]:
    """A reference to the row that this one cannot outlive."""
    return Column(name, Text, ForeignKey(target, ondelete="CASCADE"), nullable=False, **options)


sites = Table(
    "sites",
    metadata,
    required("id", primary_key=True),
    required("slug", unique=True),
    required("created_at", Double),
    # Hosts whose images load without a click, besides those that each app lists.
    Column("image_hosts", Json),
    # Whether every approval needs a passkey.
    Column("requires_passkey", Boolean),
)

products = Table(
    "products",
    metadata,
    owner("site_id", "sites.id", primary_key=True),
    required("name", primary_key=True),
    Column("base_url", Text),
)

users = Table(
    "users",
    metadata,
    required("id", primary_key=True),
    # In lower case, and in NFC.
    required("email", unique=True),
    required("created_at", Double),
    required("is_org_admin", Boolean, default=False),
    Column("password_hash", Text),
    # Set while only site admins have vouched for the address: the ids of the sites whose invitations were accepted.
    Column("vouched_by", Json),
    Column("oidc_issuer", Text),
    Column("oidc_subject", Text),
    # Whether they have turned off mail about asks.
    Column("is_muted", Boolean),
    Index(None, "oidc_issuer", "oidc_subject", unique=True),
)

members = Table(
    "members",
    metadata,
    owner("site_id", "sites.id", primary_key=True),
    owner("user_id", "users.id", primary_key=True, index=True),
    required("role"),
    required("groups", Json),
)

versions = Table(
    "versions",
    metadata,
    # The order in which versions were added.
    required("number", Serial, primary_key=True),
    required("digest", unique=True),
    required("app", index=True),
    required("app_id"),
    required("added_at", Double),
    required("archive", LargeBinary),
    sqlite_autoincrement=True,
)

installations = Table(
    "installations",
    metadata,
    required("site_id", primary_key=True),
    required("app", primary_key=True, index=True),
    required("product", primary_key=True),
    Column("version", Text, ForeignKey("versions.digest"), nullable=False),
    # When the app was first installed in this product. An upgrade leaves it alone.
    required("installed_at", Double),
    ForeignKeyConstraint(["site_id", "product"], ["products.site_id", "products.name"], ondelete="CASCADE"),
)

# Each version that an installation has had, in order.
install_history = Table(
    "install_history",
    metadata,
    required("number", Serial, primary_key=True),
    owner("site_id", "sites.id"),
    required("app"),
    required("product"),
    required("version"),
    Index(None, "site_id", "app", "product"),
)

# A tool or an endpoint that has no row here is hidden.
switches = Table(
    "switches",
    metadata,
    owner("site_id", "sites.id", primary_key=True),
    required("app", primary_key=True),
    required("name", primary_key=True),
    required("exposed", Boolean, default=False),
    required("public", Boolean, default=False),
    # The site's rules: a list, each with the keys that a manifest's would have.
    Column("approval", Json),
)

# The groups to which a site has limited an app, or one of its tools. With no groups, a tool is open to every member.
allowed_groups = Table(
    "allowed_groups",
    metadata,
    owner("site_id", "sites.id", primary_key=True),
    required("app", primary_key=True),
    # A tool or an endpoint, or `*` for all that have no row of their own.
    required("name", primary_key=True),
    required("groups", Json),
)

# All that is encrypted with the server's key.
secrets = Table(
    "secrets",
    metadata,
    owner("site_id", "sites.id", primary_key=True),
    # An app's name, or a name with a colon for something that is not an app.
    required("holder", primary_key=True),
    required("name", primary_key=True),
    required("sealed", LargeBinary),
)

# Browsers that are signed in. Here and below, a credential is stored only as its hash.
sessions = Table(
    "sessions",
    metadata,
    required("hash", primary_key=True),
    owner("user_id", "users.id", index=True),
    required("expires_at", Double, index=True),
    # When the person last proved who they are. Of a single sign-on it is the provider's word, if it gave one.
    Column("signed_in_at", Double),
)

passkeys = Table(
    "passkeys",
    metadata,
    required("id", primary_key=True),
    owner("user_id", "users.id", index=True),
    required("name"),
    required("public_key", LargeBinary),
    required("sign_count", BigInteger),
    required("created_at", Double),
    Column("used_at", Double),
)

# One-time links: the first admin's, invitations and password resets.
links = Table(
    "links",
    metadata,
    required("hash", primary_key=True),
    required("kind"),
    Column("email", Text),
    Column("site_id", Text, ForeignKey("sites.id", ondelete="CASCADE")),
    Column("role", Text),
    Column("groups", Json),
    # The operator's links have none.
    Column("issuer_id", Text, ForeignKey("users.id", ondelete="CASCADE")),
    required("expires_at", Double),
)

# Forms that have been sent. A reply is encrypted with a secret from its own request, and not with the server's key.
submissions = Table(
    "submissions",
    metadata,
    required("id", primary_key=True),
    required("expires_at", Double),
    Column("reply", Text),
)

sign_in_attempts = Table(
    "sign_in_attempts",
    metadata,
    required("subject", primary_key=True),
    required("count", Integer),
    required("at", Double),
)

clients = Table(
    "clients",
    metadata,
    required("id", primary_key=True),
    required("name"),
    required("redirect_uris", Json),
    Column("secret_hash", Text),
    required("created_at", Double),
    # Whether anyone has ever allowed it. Until then, retention may delete it.
    required("was_allowed", Boolean, default=False),
    Index(None, "was_allowed", "created_at"),
)

# A person's consent to one client, or one of their personal tokens, for one site or one of its apps.
connections = Table(
    "connections",
    metadata,
    required("id", primary_key=True),
    required("site_id"),
    required("user_id", index=True),
    # One that is for the site's `/mcp` has none.
    Column("app", Text),
    # A personal token has none.
    Column("client_id", Text, index=True),
    required("name"),
    # The app's scopes, as they were when the person agreed.
    required("scopes", Json),
    required("created_at", Double),
    Index(None, "site_id", "app"),
    ForeignKeyConstraint(["site_id", "user_id"], ["members.site_id", "members.user_id"], ondelete="CASCADE"),
)

tokens = Table(
    "tokens",
    metadata,
    required("hash", primary_key=True),
    owner("connection_id", "connections.id", index=True),
    # `code`, `access` or `refresh`.
    required("kind"),
    Column("expires_at", Double, index=True),
    Column("used_at", Double),
    Column("terms", Json),
)

# Webhook messages that have yet to arrive.
deliveries = Table(
    "deliveries",
    metadata,
    required("id", primary_key=True),
    owner("site_id", "sites.id"),
    required("ask_id"),
    required("body"),
    required("tries", Integer),
    required("webhook_id"),
)

# Mail that has yet to be sent. A row is a notice of an ask to a user, or the encrypted text that holds a link.
mails = Table(
    "mails",
    metadata,
    required("id", primary_key=True),
    required("email"),
    required("event"),
    required("tries", Integer, default=0),
    Column("site_id", Text),
    Column("user_id", Text, ForeignKey("users.id", ondelete="CASCADE"), index=True),
    Column("ask_id", Text),
    Column("link_hash", Text, ForeignKey("links.hash", ondelete="CASCADE")),
    Column("sealed", LargeBinary),
)

# Work that is due, or will be. While a worker holds its lease, `due_at` is when that lease lapses.
jobs = Table(
    "jobs",
    metadata,
    required("kind", primary_key=True),
    required("subject", primary_key=True),
    required("part", primary_key=True),
    required("due_at", Double, index=True),
    Column("lease", Text),
)

# The audit records of the calls under way that may change data. Each worker numbers its own.
started_calls = Table(
    "started_calls",
    metadata,
    required("worker", primary_key=True),
    required("number", BigInteger, primary_key=True, autoincrement=False),
    required("record"),
    sqlite_with_rowid=False,
)

# When each busy user will have earned back all the calls that they have made, on any worker.
call_allowances = Table(
    "call_allowances", metadata, required("user_id", primary_key=True), required("paid_off_at", Double)
)

# What the server knows of itself, by name.
server_metadata = Table("facts", metadata, required("name", primary_key=True), required("value"))

storage = Table(
    "storage",
    metadata,
    owner("site_id", "sites.id", primary_key=True),
    required("app", primary_key=True),
    required("key", Key, primary_key=True),
    required("value"),
    Column("expires_at", Double),
)

asks = Table(
    "asks",
    metadata,
    required("id", primary_key=True),
    owner("site_id", "sites.id"),
    required("app"),
    required("version"),
    required("tool"),
    required("caller_id"),
    required("caller_email"),
    required("external", Boolean),
    required("title"),
    required("status"),
    required("created_at", Double),
    required("expires_at", Double),
    required("kind"),
    required("chain_id"),
    Column("conversation_id", Text),
    Column("answered_by", ApproverWord),
    required("stages", Json),
    required("stage", Integer),
    Column("on_action", Text),
    Column("fingerprint", Text, unique=True),
    required("runs", Integer),
    Column("started_at", Double),
    Column("closed_at", Double),
    Column("answerer_id", Text),
    Column("next_id", Text),
    Column("reason", Text),
    Column("tells_of_end", Boolean),
    required("preview", Json),
    required("search_text"),
    required("has_second_person", Boolean),
    Column("rerun_by", Text),
    Column("client", Text),
    Column("agent", Text),
    Column("answer_summary", Json),
    required("size", BigInteger),
    required("revision", Integer, default=0),
    Column("escalated_to", ApproverWord),
    Column("call_hash", Text),
    # Partial on PostgreSQL too, as the audit's are.
    Index(None, "escalated_to", "site_id", "status", "created_at", sqlite_where=text("escalated_to IS NOT NULL")),
    Index(None, "call_hash", "started_at", sqlite_where=text("call_hash IS NOT NULL")),
    Index(None, "status", "expires_at"),
    Index(None, "caller_id", "status", "created_at", "size"),
    Index(None, "site_id", "answered_by", "status", "created_at"),
    Index(None, "caller_id", "closed_at"),
    Index(None, "answerer_id", "closed_at"),
    # Partial on PostgreSQL too, as the audit's are.
    Index(None, "site_id", "created_at", sqlite_where=text("has_second_person = 1")),
    Index(None, "site_id", "answered_by", "status", "expires_at", sqlite_where=text("answered_by IS NOT NULL")),
    Index(None, "rerun_by", sqlite_where=text("rerun_by IS NOT NULL")),
)

# The words of `search_text`, for each ask that has a second person.
ask_words = Table(
    "ask_words",
    metadata,
    required("site_id", primary_key=True),
    required("word", Key, primary_key=True),
    owner("ask_id", "asks.id", primary_key=True, index=True),
    sqlite_with_rowid=False,
)

# Those who have decided on an approval without ending it, so that their inboxes can follow an index.
earlier_deciders = Table(
    "earlier_deciders",
    metadata,
    owner("ask_id", "asks.id", primary_key=True),
    required("user_id", primary_key=True),
    # The ask's.
    Column("closed_at", Double),
    Index(None, "user_id", "closed_at"),
    sqlite_with_rowid=False,
)

# All of an ask that may be large. Lists never read it.
ask_bodies = Table(
    "ask_bodies",
    metadata,
    owner("ask_id", "asks.id", primary_key=True),
    Column("answer", Json),
    Column("loaders", Json),
    Column("result", Json),
    Column("state", Json),
    Column("call", Json),
    Column("edits", Json),
    Column("briefings", Json),
    required("content", Json),
    required("surface", Json),
)

# The secret arguments of an approval, or the passwords of an answer. The body has a mask in the place of each.
ask_secrets = Table(
    "ask_secrets", metadata, owner("ask_id", "asks.id", primary_key=True), required("sealed", LargeBinary)
)

decisions = Table(
    "decisions",
    metadata,
    owner("ask_id", "asks.id", primary_key=True),
    required("number", Integer, primary_key=True, autoincrement=False, default=0),
    required("revision", Integer, default=0),
    required("stage", Integer),
    required("user_id"),
    required("email"),
    required("verdict"),
    required("passkey", Boolean, default=False),
    required("comment"),
    required("at", Double),
    Column("stands_until", Double),
)

# One approver's leave for one caller to pass one rule of one tool without asking.
standing_approvals = Table(
    "standing_approvals",
    metadata,
    required("id", primary_key=True),
    required("site_id"),
    required("app"),
    required("version"),
    required("tool"),
    required("rule_id"),
    required("why"),
    # Whom the rule names. The giver must still be one of them.
    required("approver", ApproverWord),
    required("caller_id"),
    required("caller_email"),
    required("giver_id"),
    required("giver_email"),
    required("comment"),
    # The ask on which it was given.
    required("ask_id"),
    required("created_at", Double),
    required("expires_at", Double),
    Index(None, "site_id", "caller_id"),
    ForeignKeyConstraint(["caller_id", "site_id"], ["members.user_id", "members.site_id"], ondelete="CASCADE"),
    ForeignKeyConstraint(["giver_id", "site_id"], ["members.user_id", "members.site_id"], ondelete="CASCADE"),
)

audit = Table(
    "audit",
    metadata,
    required("id", Serial, primary_key=True),
    required("at", Double),
    # No foreign keys: a record outlives what it speaks of.
    Column("site_id", Text),
    required("actor"),
    required("door"),
    required("event"),
    Column("app", Text),
    Column("version", Text),
    Column("target", Text),
    required("outcome"),
    Column("milliseconds", Double),
    Column("ask_id", Text),
    Column("detail", Text),
    Column("chain_id", Text),
    Index(None, "site_id", "id"),
    # Most records have no ask, and cost these indexes nothing. The migration makes them partial on PostgreSQL too:
    # to name that dialect here would import it at every start.
    Index(None, "ask_id", "site_id", sqlite_where=text("ask_id IS NOT NULL")),
    Index(None, "chain_id", sqlite_where=text("chain_id IS NOT NULL")),
)

signals = Table(
    "signals",
    metadata,
    required("id", Serial, primary_key=True),
    required("topic"),
    required("sender"),
    required("at", Double),
    sqlite_autoincrement=True,
)


# Those that people made. An agent that an app declares has no row, so widgets and conversations cannot refer to one.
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

# The MCP servers that agents use. A server's name stands where an app's would: in asks, secrets and the audit.
upstreams = Table(
    "upstreams",
    metadata,
    required("name", primary_key=True),
    owner("site_id", "sites.id"),
    owner("agent_id", "agents.id", index=True),
    required("url"),
    required("label"),
    # Their names. The values are secrets.
    required("headers", Json),
    required("author_id"),
    required("updated_at", Double),
)

visitors = Table(
    "visitors",
    metadata,
    required("id", primary_key=True),
    owner("site_id", "sites.id"),
    required("agent_id"),
    # What the host's back end calls them.
    required("name"),
    required("seen_at", Double),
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
    # The upstream server at which the person must connect their account before the turn can go on.
    Column("connect_to", Text),
    required("turn", Json),
    # The asks that it has gone on without, each with the number of its call's entry.
    Column("deferred", Json),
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
    # Of an entry with a secret: the whole entry and its response, encrypted. `entry` then has the secret masked.
    Column("sealed", LargeBinary),
    Index(None, "conversation_id", "revision"),
)
