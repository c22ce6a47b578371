"""Jobs, decisions, upstream servers, visitors and installations' history, each in a table of its own."""

import hashlib
import re
from typing import Any
from urllib.parse import urlsplit

import msgspec
import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_OPENED = "opened ask "


def upgrade() -> None:
    _add_tables()
    _fill_from_audit()
    _fill_agents()
    _fill_asks()
    _move_bodies()
    for table, columns in {
        "asks": ["due_at"],
        "deliveries": ["due_at"],
        "conversations": ["due_at", "waits_for"],
    }.items():
        for column in columns:
            op.drop_index(f"{table}_{column}_ix")
            op.drop_column(table, column)
    op.drop_column("asks", "lease")
    op.drop_column("conversations", "lease")
    op.drop_index("audit_detail_ix")
    op.drop_index("asks_caller_id_status_created_at_ix")
    has_chain = sa.text("chain_id IS NOT NULL")
    op.create_index("audit_chain_id_ix", "audit", ["chain_id"], sqlite_where=has_chain, postgresql_where=has_chain)


def _add_tables() -> None:
    def create(name: str, key: list[str], owners: dict[str, str], /, *more: sa.Column[Any], **kinds: Any) -> None:
        columns = [
            sa.Column(column, kind, nullable=False, autoincrement=column == "number") for column, kind in kinds.items()
        ]
        references = (
            sa.ForeignKeyConstraint([column], [target], name=f"{name}_{column}_fk", ondelete="CASCADE")
            for column, target in owners.items()
        )
        op.create_table(name, *columns, *more, sa.PrimaryKeyConstraint(*key, name=f"{name}_pk"), *references)

    text, time, in_site = sa.Text, sa.Double, {"site_id": "sites.id"}
    serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    create(
        "jobs",
        ["kind", "subject", "part"],
        {},
        sa.Column("lease", text),
        kind=text,
        subject=text,
        part=text,
        due_at=time,
    )
    create("install_history", ["number"], in_site, number=serial, site_id=text, app=text, product=text, version=text)
    create("visitors", ["id"], in_site, id=text, site_id=text, agent_id=text, name=text, seen_at=time)
    texts: dict[str, Any] = dict.fromkeys(["name", "site_id", "agent_id", "url", "label", "headers", "author_id"], text)
    create("upstreams", ["name"], in_site | {"agent_id": "agents.id"}, **texts, updated_at=time)
    texts = dict.fromkeys(["ask_id", "user_id", "email", "verdict", "comment"], text)
    create("decisions", ["ask_id", "stage", "user_id"], {"ask_id": "asks.id"}, **texts, stage=sa.Integer, at=time)
    optional = (sa.Column(name, text) for name in ("answer", "loaders", "result", "state", "call"))
    create("ask_bodies", ["ask_id"], {"ask_id": "asks.id"}, *optional, ask_id=text, content=text, surface=text)
    create("ask_secrets", ["ask_id"], {"ask_id": "asks.id"}, ask_id=text, sealed=sa.LargeBinary)
    for table, column, kind, default in [
        ("asks", "kind", text, "question"),
        ("asks", "chain_id", text, ""),
        ("asks", "conversation_id", text, None),
        ("asks", "stages", text, "[]"),
        ("asks", "stage", sa.Integer, "0"),
        ("asks", "runs", sa.Integer, "0"),
        ("asks", "reason", text, None),
        ("asks", "preview", text, ""),
        ("asks", "answer_summary", text, None),
        ("asks", "size", sa.BigInteger, "0"),
        ("audit", "chain_id", text, None),
        ("conversations", "connect_to", text, None),
        ("deliveries", "ask_id", text, ""),
    ]:
        op.add_column(table, sa.Column(column, kind, nullable=default is None, server_default=default))
    for table, *columns in [
        ("jobs", "due_at"),
        ("install_history", "site_id", "app", "product"),
        ("upstreams", "agent_id"),
        ("decisions", "user_id", "at"),
        ("asks", "status", "expires_at"),
        ("asks", "caller_id", "status", "created_at", "size"),
    ]:
        op.create_index(f"{table}_{'_'.join(columns)}_ix", table, columns)


def _fill_from_audit() -> None:
    _run(
        "INSERT INTO install_history (site_id, app, product, version) SELECT site_id, app, target, version FROM audit "
        "WHERE event IN ('install', 'upgrade', 'roll back') AND site_id IN (SELECT id FROM sites) ORDER BY id"
    )
    _run("UPDATE audit SET chain_id = ask_id WHERE ask_id IS NOT NULL")
    _run("UPDATE asks SET chain_id = id")
    links = _run("SELECT detail, ask_id FROM audit WHERE door = 'follow-up' AND detail LIKE :like", like=_OPENED + "%")
    before = {detail.removeprefix(_OPENED): ask_id for detail, ask_id in links}
    before.update(tuple(row) for row in _run("SELECT next_id, id FROM asks WHERE next_id IS NOT NULL"))
    for ask_id, first in before.items():
        while first in before:
            first = before[first]
        _run("UPDATE audit SET chain_id = :first WHERE ask_id = :ask", first=first, ask=ask_id)
        _update(ask_id, chain_id=first)


def _fill_agents() -> None:
    for agent in _run("SELECT * FROM agents"):
        for each in _json(agent.definition).get("capabilities", ()):
            if url := each.get("url"):
                host = urlsplit(url).hostname or ""
                digest = hashlib.sha256(url.encode()).hexdigest()[:24]
                name = f"remote:{re.sub('[^a-z0-9.-]', '-', host)[:60]}:{digest}:{agent.id}"
                whose = {"site_id": agent.site_id, "agent_id": agent.id, "author_id": agent.author_id}
                server = {
                    "url": url,
                    "label": each.get("name") or host,
                    "headers": _text(list(each.get("headers", ()))),
                }
                _insert("upstreams", name=name, **whose, **server, updated_at=agent.updated_at)
    seen = (
        "SELECT user_id, site_id, updated_at FROM conversations UNION SELECT caller_id, site_id, created_at FROM asks"
    )
    query = f"SELECT user_id, site_id, max(updated_at) FROM ({seen}) AS seen WHERE user_id LIKE :like GROUP BY 1, 2"
    for user_id, site_id, seen_at in _run(query, like="visitor:%"):
        _, agent_id, name = user_id.split(":", 2)
        _insert("visitors", id=user_id, site_id=site_id, agent_id=agent_id, name=name, seen_at=seen_at)
    for conversation_id, waits_for in _run("SELECT id, waits_for FROM conversations WHERE status <> 'idle'"):
        if waits_for and ":" in waits_for:
            _run("UPDATE conversations SET connect_to = waits_for WHERE id = :id", id=conversation_id)
            continue
        chain = "chain_id = (SELECT chain_id FROM asks WHERE id = :ask)"
        _run(f"UPDATE asks SET conversation_id = :id WHERE {chain}", id=conversation_id, ask=waits_for)
        if not _run("SELECT 1 FROM asks WHERE id = :ask AND status IN ('pending', 'running')", ask=waits_for):
            _schedule("turn", conversation_id)


def _fill_asks() -> None:
    _run("UPDATE deliveries SET ask_id = id")
    _run("UPDATE asks SET runs = 1 WHERE started_at IS NOT NULL")
    for delivery_id, due_at in _run("SELECT id, due_at FROM deliveries"):
        _schedule("delivery", delivery_id, due_at)
    for ask in _run(
        "SELECT id, status, due_at, expires_at, conversation_id, loaders FROM asks WHERE due_at IS NOT NULL"
    ):
        if ask.status == "running" or ask.due_at < ask.expires_at:
            _schedule("follow-up" if ask.status == "running" else "timeout", ask.id, ask.due_at)
        for loader_id in _json(ask.loaders or "{}") if ask.conversation_id else ():
            _schedule("poll", ask.id, part=loader_id)
    for ask in _run(
        "SELECT id, app, status, result FROM asks WHERE status IN ('cancelled', 'failed') AND result <> ''"
    ):
        if (result := _json(ask.result)).get("status") == 511:
            _update(ask.id, result=_text(result | {"connect_to": ask.app}))
        elif ask.status == "cancelled":
            _update(ask.id, reason=result["content"][0]["text"], result=None)
    # Arguments may be large, so approvals are read one at a time; and in order, so that a stage follows the one before.
    for (ask_id,) in _run("SELECT id FROM asks WHERE arguments IS NOT NULL ORDER BY created_at"):
        _fill_approval(_run("SELECT * FROM asks WHERE id = :ask", ask=ask_id)[0])


def _fill_approval(ask: Any) -> None:
    """Give an approval its stages and decisions. Format 0002 had an ask for each stage, of which the last counts."""
    words, fingerprint = _json(ask.state), None
    stage = len(words) - 1
    if ask.answer:
        answer = _json(ask.answer)
        comment = str(answer["data_model"].get("comment") or "").replace("\0", "")
        who = {"user_id": answer["user_id"], "email": answer["email"], "at": answer["at"]}
        _insert("decisions", ask_id=ask.id, stage=stage, **who, verdict=answer["name"], comment=comment)
    if is_alias := _run("SELECT 1 FROM asks WHERE id = :ask AND arguments IS NOT NULL", ask=ask.next_id):
        _run("UPDATE decisions SET ask_id = :following WHERE ask_id = :ask", ask=ask.id, following=ask.next_id)
    if ask.status == "pending":
        rule = "SELECT approval FROM switches WHERE site_id = :site AND app = :app AND name = :tool AND approval <> ''"
        words += [word for (word,) in _run(rule, site=ask.site_id, app=ask.app, tool=ask.tool) if word not in words]
        same = [
            ask.site_id,
            ask.caller_id,
            bool(ask.external),
            ask.app,
            ask.tool,
            _json(ask.arguments),
            ask.conversation_id,
        ]
        fingerprint = hashlib.sha256(msgspec.json.encode(same, order="sorted")).hexdigest()
        if _run("SELECT 1 FROM asks WHERE fingerprint = :same", same=fingerprint):
            fingerprint = None
    shown = ", ".join(f"{name}: {_text(value).strip(chr(34))[:40]}" for name, value in _json(ask.arguments).items())
    _update(ask.id, preview="".join(each if each.isprintable() else f"<U+{ord(each):04X}>" for each in shown[:120]))
    approvers = (dict(zip(["kind", "group"], word.split(":", 1), strict=False)) for word in words)
    stages = [{"by": approver, "set_by": "site" if index else "app"} for index, approver in enumerate(approvers)]
    _update(
        ask.id,
        kind="alias" if is_alias else "approval",
        stages=_text(stages),
        stage=stage,
        state=None,
        fingerprint=fingerprint,
    )


def _move_bodies() -> None:
    for (ask_id,) in _run("SELECT id FROM asks WHERE answer IS NOT NULL"):
        answer, surface = _run("SELECT answer, surface FROM asks WHERE id = :ask", ask=ask_id)[0]
        answer, components = _json(answer), _json(surface).get("components")
        pressed = (each for each in components if isinstance(each, dict) and each.get("id") == answer["component_id"])
        label, comment = next(pressed, {}).get("label"), answer["data_model"].get("comment")
        shown = {"comment": comment[:500]} if isinstance(comment, str) and '"password"' not in surface else {}
        summary = answer | {"label": label[:200] if isinstance(label, str) else "", "data_model": shown}
        _update(ask_id, answer_summary=_text(summary))
    moved = ["answer", "loaders", "result", "state", "content", "surface"]
    _run(
        f'INSERT INTO ask_bodies (ask_id, "call", {", ".join(moved)}) '
        f"SELECT id, :start || arguments || '}}', {', '.join(moved)} FROM asks",
        start='{"values":',
    )
    # SQLite writes every row again for each column that it drops, so they are emptied first.
    _run("UPDATE asks SET size = length(surface) + length(content) + coalesce(length(arguments), 0)")
    _run(f"UPDATE asks SET {', '.join(f'{name} = :empty' for name in [*moved, 'arguments'])}", empty="")
    for name in [*moved, "arguments"]:
        op.drop_column("asks", name)


def _run(statement: str, /, **values: Any) -> list[Any]:
    result = op.get_bind().execute(sa.text(statement), values)
    return list(result) if result.returns_rows else []


def _insert(table: str, /, **values: Any) -> None:
    op.execute(sa.table(table, *map(sa.column, values)).insert().values(values))


def _update(ask_id: str, /, **values: Any) -> None:
    op.execute(sa.table("asks", *map(sa.column, values)).update().where(sa.column("id") == ask_id).values(values))


def _schedule(kind: str, subject: str, due_at: float = 0, part: str = "") -> None:
    _insert("jobs", kind=kind, subject=subject, part=part, due_at=due_at)


def _text(value: Any) -> str:
    return msgspec.json.encode(value).decode()


_json = msgspec.json.decode
