"""What the inbox and the evidence need of each ask: a search text with its words, and how and of whom it was asked."""

from typing import Any

import msgspec
import sqlalchemy as sa
from alembic import op

# A stored text must be cut into words as a search is, so this is the one part that follows the code.
from toolpane.store.ask_search import REJECTED, fields_in, fields_on, masked_by_name, summarize

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    _add_tables()
    op.execute("UPDATE asks SET has_second_person = true WHERE answered_by <> 'caller' AND kind <> 'alias'")
    op.execute("UPDATE asks SET rerun_by = coalesce(answerer_id, caller_id) WHERE status = 'interrupted'")
    op.execute(
        "INSERT INTO earlier_deciders (ask_id, user_id, closed_at) SELECT DISTINCT id, user_id, closed_at "
        "FROM decisions JOIN asks ON id = ask_id WHERE answerer_id IS NULL OR answerer_id <> user_id"
    )
    op.execute(
        "UPDATE asks SET client = (SELECT min(substr(door, 6)) FROM audit "
        "WHERE audit.chain_id = asks.chain_id AND event = 'call' AND door LIKE 'mcp: %' AND actor = caller_email "
        "AND audit.ask_id = asks.chain_id AND outcome = 'held')"
    )
    op.execute(
        "UPDATE asks SET agent = (SELECT name FROM agents JOIN conversations ON agents.id = agent_id "
        "WHERE conversations.id = conversation_id) WHERE conversation_id IS NOT NULL"
    )
    # A body may be large, so they are read one at a time.
    for (ask_id,) in _run("SELECT id FROM asks").all():
        _summarize(_run("SELECT * FROM asks JOIN ask_bodies ON ask_id = id WHERE id = :ask", ask=ask_id).one())


def _add_tables() -> None:
    for name in ("client", "agent", "rerun_by"):
        op.add_column("asks", sa.Column(name, sa.Text))
    op.add_column("asks", sa.Column("search_text", sa.Text, nullable=False, server_default=""))
    op.add_column("asks", sa.Column("has_second_person", sa.Boolean, nullable=False, server_default=sa.false()))
    word = sa.Column("word", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), nullable=False)
    _add_table("ask_words", ["site_id", "word", "ask_id"], sa.Column("site_id", sa.Text, nullable=False), word)
    user_id = sa.Column("user_id", sa.Text, nullable=False)
    _add_table("earlier_deciders", ["ask_id", "user_id"], user_id, sa.Column("closed_at", sa.Double))
    op.create_index("ask_words_ask_id_ix", "ask_words", ["ask_id"])
    op.create_index("earlier_deciders_user_id_closed_at_ix", "earlier_deciders", ["user_id", "closed_at"])
    op.add_column("decisions", sa.Column("stands_until", sa.Double))
    op.drop_index("decisions_user_id_at_ix")
    for columns, where in [
        (["site_id", "created_at"], sa.column("has_second_person") == sa.true()),
        (["site_id", "answered_by", "status", "expires_at"], sa.text("answered_by IS NOT NULL")),
        (["rerun_by"], sa.text("rerun_by IS NOT NULL")),
    ]:
        op.create_index(f"asks_{'_'.join(columns)}_ix", "asks", columns, sqlite_where=where, postgresql_where=where)


def _add_table(name: str, key: list[str], *columns: sa.Column[Any]) -> None:
    named = {column.name: column for column in (sa.Column("ask_id", sa.Text, nullable=False), *columns)}
    op.create_table(
        name,
        # In the key's order. Otherwise SQLite 3.40's `quick_check` finds NULLs that are not there, and a restore stops.
        *(named.pop(each) for each in key),
        *named.values(),
        sa.PrimaryKeyConstraint(*key, name=f"{name}_pk"),
        sa.ForeignKeyConstraint(["ask_id"], ["asks.id"], name=f"{name}_ask_id_fk", ondelete="CASCADE"),
        sqlite_with_rowid=False,
    )


def _summarize(ask: Any) -> None:
    if call := ask.call and msgspec.json.decode(ask.call):
        fields = fields_in(masked_by_name(call["values"]) if call.get("types") is None else call["values"])
    else:
        fields = fields_on(msgspec.json.decode(ask.surface))
    decided = _run("SELECT email, verdict FROM decisions WHERE ask_id = :ask", ask=ask.id).all()
    people, verdicts = [each.email for each in decided], [REJECTED for each in decided if each.verdict == "reject"]
    answerer = ask.answer_summary and msgspec.json.decode(ask.answer_summary).get("email")
    names = filter(None, [ask.app, *verdicts, ask.tool, ask.caller_email, ask.client, ask.agent, *people, answerer])
    preview, text = summarize(ask.title, names, fields)
    shown = msgspec.json.encode(preview).decode()
    _run("UPDATE asks SET preview = :shown, search_text = :text WHERE id = :ask", shown=shown, text=text, ask=ask.id)
    if ask.has_second_person and text:
        rows = [{"site": ask.site_id, "word": word, "ask": ask.id} for word in set(text.split())]
        op.get_bind().execute(
            sa.text("INSERT INTO ask_words (site_id, word, ask_id) VALUES (:site, :word, :ask)"), rows
        )


def _run(statement: str, /, **values: Any) -> sa.CursorResult[Any]:
    return op.get_bind().execute(sa.text(statement), values)
