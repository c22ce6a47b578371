"""`toolpane backup`, `restore` and `key rotate`."""

import asyncio
import shutil
import sqlite3
import threading
import time
from contextlib import closing

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import create_engine, select, update

from tests.calls.office import Office, arrange_office
from tests.postgres import KEY, settings_of
from tests.servers import APPS, Server, eventually, text_of, toolpane
from tests.sites.setup import PASSWORD, Setup
from toolpane.access import Caller
from toolpane.calls.call import Call
from toolpane.cli import data as commands
from toolpane.errors import Refused, Unavailable
from toolpane.store import asks, backups, tables
from toolpane.store.audit import Record
from toolpane.store.database import Database, writer
from toolpane.store.database.backend import backend_for
from toolpane.store.database.migrate import FOLDER
from toolpane.store.encryption.keys import key_id
from toolpane.store.server_metadata import get_metadata, set_metadata

MEMBER, NEXT_KEY = "member@example.com", "the key that follows it, which is as long"


def arrange(data):
    setup = Setup(data)
    setup.site("acme")
    setup.user(MEMBER, "acme", password=PASSWORD)
    setup.install(APPS / "office", "acme", expose=True)
    setup.secret("office", "acme", "token", "hunter2")
    return setup


def secret(setup):
    site_id = setup.site_id("acme")
    return setup.run(lambda core: core.vault.of(site_id, "office").get("token"))


def run(data, *arguments, **settings):
    done = toolpane(data, *arguments, **settings)
    assert done.returncode == 0, done.stderr
    return done.stderr


def back_up(data, file):
    with closing(backend_for(data / "server", settings_of(data).get("database_url", ""))) as source:
        backups.back_up(source, file)
    return file


def restore(setup, file, *, replace=False, with_secrets=True):
    with backups.opened(file) as saved:
        setup.run(
            lambda core: core.database.write(
                backups.restore, saved, core.vault, replace=replace, with_secrets=with_secrets
            )
        )
    return setup


def contents(connection):
    """Without what a restore is meant to change."""
    kept = (each for each in tables.metadata.sorted_tables if each.name not in ("facts", "signals", "secrets", "audit"))
    return {table.name: connection.execute(select(table).order_by(*table.primary_key)).all() for table in kept}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    setup = arrange(tmp_path_factory.mktemp("saved"))
    return setup, back_up(setup.data, setup.data / "backup.db")


def test_a_live_server_is_backed_up_follows_a_restore_and_follows_a_new_key(data, tmp_path):
    setup, file = arrange(data), tmp_path / "backup.db"
    keys = {"next_secret_key": NEXT_KEY} if settings_of(data) else {}
    token = setup.token(MEMBER, "acme", "office")
    with Server(data, "serve", **keys) as server:
        client = server.client("office", token)
        client.call("count")
        assert "which it does not hold" in run(data, "backup", file)
        assert b"hunter2" not in file.read_bytes() and file.stat().st_mode & 0o777 == 0o600
        later = server.client("office", setup.token(MEMBER, "acme", "office"))
        assert text_of(later.call("count")) == "2"

        def resume(session):
            headers = {"authorization": f"Bearer {token}"} | ({"mcp-session-id": session} if session else {})
            method, params = ("ping", {}) if session else ("initialize", {"protocolVersion": "2025-11-25"})
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            return server.http.post("/mcp/office", json=message, headers=headers)

        signed = resume(None).headers["mcp-session-id"]
        assert "encrypted again: 1" in run(data, "key", "rotate", **keys)
        eventually(lambda: resume(signed).status_code == 404)
        assert resume(resume(None).headers["mcp-session-id"]).status_code == 200

        run(data, "restore", file, "--replace", **keys)
        eventually(lambda: later.send("tools/list").status_code == 401)
        assert text_of(client.call("count")) == "2"
    for retired in data.glob("server/secret-*.key"):
        retired.unlink()
    assert secret(Setup(data, **{"secret_key": NEXT_KEY} if keys else {})) == "hunter2"


def test_data_moves_from_sqlite_to_postgres_and_back(saved, postgres, tmp_path):
    (source, file), target = saved, Setup(postgres.attach(tmp_path / "postgres"))
    run(target.data, "restore", file, "--key-file", source.data / "server/secret.key")
    assert target.write(contents) == source.write(contents)
    assert (secret(target), target.audit()[:-1]) == ("hunter2", source.audit())
    target.install(APPS / "office-workspace", "acme")  # takes the next number of two sequences

    back = restore(Setup(tmp_path / "sqlite", secret_key=KEY), back_up(target.data, tmp_path / "back.db"))
    assert (back.write(contents), secret(back)) == (target.write(contents), "hunter2")


def test_a_restore_that_is_refused_changes_nothing(saved, data):
    (target := Setup(data)).site("other")
    before = target.write(contents), target.write(get_metadata, "key id")
    with pytest.raises(Refused, match="--replace"):
        restore(target, saved[1])
    with pytest.raises(Refused, match="--key-file"):
        restore(target, saved[1], replace=True)
    assert (target.write(contents), target.write(get_metadata, "key id")) == before
    assert secret(restore(target, saved[1], replace=True, with_secrets=False)) is None


def test_a_follow_up_that_was_about_to_run_does_not_run_again_after_a_restore(tmp_path):
    setup, ledger = arrange(tmp_path / "data"), tmp_path / "ledger"
    site_id, user_id = setup.site_id("acme"), setup.user(MEMBER, "acme")

    async def hold(core):
        caller = Caller(*await core.access.member(site_id, user_id), "test")
        ask = (await core.calls.perform(Call(caller, "office", "pay", {"ledger": str(ledger), "amount": 1}))).ask
        await core.database.write(core.asks.follow_ups.lease, ask)
        return await core.database.write(asks.change, ask, status="running")

    async def take_over(core):
        core.take_jobs()
        return await core.asks.watch(ask, user_id, 10, lambda now: not now.is_open)

    ask = setup.run(hold)
    restore(setup, back_up(setup.data, tmp_path / "backup.db"), replace=True)
    assert (setup.run(take_over).status, ledger.exists()) == ("interrupted", False)


def test_a_restore_brings_back_nothing_that_was_revoked_or_answered_since(data, tmp_path):
    setup, ledger = arrange_office(data), tmp_path / "ledger"
    with Server(data, "serve") as server:
        office = Office(setup, server)
        paid, waiting = (office.client().ask("pay", ledger=str(ledger), amount=amount) for amount in (1, 2))
        leaver, cookie, _ = office.client("colleague"), office.cookie("admin"), office.cookie("finance")
        assert office.get("admin", "/asks").status_code == 200
        file = back_up(data, tmp_path / "backup.db")
        office.press("finance", paid, "approve")
        assert office.client().wait(paid)["status"] == "answered"
        setup.remove("colleague@example.com", "acme")
        server.http.post("/logout", headers=cookie)

        restore(setup, file, replace=True)
        assert office.press("finance", paid, "approve").json()["status"] == "cancelled"
        told = office.client().wait(paid)
        assert "may have run" in told["message"] and "nothing ran" not in told["message"]
        assert "nothing ran" not in office.get("caller", "/asks").text
        events = [(each.event, each.outcome) for each in setup.audit(ask_id=paid["id"])]
        assert events == [("call", "held"), ("answer", "verified"), ("call", "ok"), ("cancel", "ok")]
        assert office.client().wait(waiting, 0)["status"] == "pending"
        assert (leaver.send("tools/list").status_code, office.get("admin", "/asks").status_code) == (401, 401)
    assert len(ledger.read_text().splitlines()) == 1


@pytest.mark.parametrize(("options", "status"), [([], "cancelled"), (["--move"], "pending")])
def test_a_restore_into_an_empty_database_keeps_approvals_only_in_a_move(tmp_path, options, status):
    setup = arrange(tmp_path / "old")
    site_id, user_id = setup.site_id("acme"), setup.user(MEMBER, "acme")

    async def hold(core):
        caller = Caller(*await core.access.member(site_id, user_id), "test")
        return (await core.calls.perform(Call(caller, "office", "pay", {"ledger": "unused", "amount": 1}))).ask

    ask, file = setup.run(hold), back_up(setup.data, tmp_path / "backup.db")
    run(tmp_path / "new", "restore", file, "--key-file", setup.data / "server/secret.key", *options)
    assert Setup(tmp_path / "new").write(asks.get, ask.id).status == status


@pytest.mark.anyio
async def test_during_a_restore_changes_are_refused_with_the_cause_and_reads_go_on(connect, monkeypatch):
    monkeypatch.setattr(writer, "RESTORE_PATIENCE_SECONDS", 0.1)
    node, operator = connect(), connect()
    await node.write(set_metadata, "a", "before")
    async with operator.restoring():
        await node.hear_others()
        await operator.write(set_metadata, "a", "restored")
        for each in (node, node, connect()):
            with pytest.raises(Unavailable, match="is restoring a backup"):
                await each.write(set_metadata, "a", "during")
        assert await node.read(get_metadata, "a") == "restored"
    monkeypatch.undo()
    await (later := connect()).write(set_metadata, "a", "after")
    async with operator.restoring():
        await later.hear_others()
        waiting = asyncio.create_task(later.write(set_metadata, "a", "waited"))
        await asyncio.sleep(0)
    await waiting
    await node.write(set_metadata, "b", "after")
    assert await node.read(get_metadata, "a") == "waited"


def test_a_writing_call_during_a_restore_says_that_it_did_not_run(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "RESTORE_PATIENCE_SECONDS", 0.1)
    setup = arrange(tmp_path / "data")
    site_id, user_id = setup.site_id("acme"), setup.user(MEMBER, "acme")

    async def call(core):
        caller = Caller(*await core.access.member(site_id, user_id), "test")
        with closing(Database(setup.data / "server")) as operator:
            async with operator.restoring():
                await core.database.hear_others()
                return await core.calls.perform(Call(caller, "office", "count", {}))

    assert setup.run(call).text.startswith("It did not run. The server is restoring a backup")


def test_a_call_that_is_under_way_in_a_backup_has_one_record_after_a_restore(new_data, tmp_path):
    old, new, file = Setup(new_data()), Setup(new_data()), tmp_path / "backup.db"

    async def back_up_midway(core):
        number = await core.calls.journal.begin(record := Record(time.time(), None, MEMBER, "mcp", "call"))
        back_up(old.data, file)
        await asyncio.to_thread(restore, old, file, replace=True)
        await core.calls.journal.end(number, record)

    old.run(back_up_midway)
    for setup, outcome in [(old, "ok"), (new, "interrupted")] * 2:
        restore(setup, file, replace=True)
        assert [each.outcome for each in setup.audit(kind="calls")] == [outcome]


def test_a_missing_key_is_logged_by_a_node_after_a_rotation_and_not_by_a_restore(saved, tmp_path, caplog):
    setup = Setup(tmp_path / "data", secret_key=KEY)
    with pytest.raises(Refused, match="--key-file"):
        restore(setup, saved[1])
    assert not caplog.text

    async def miss_a_rotation(core):
        core.jobs.forever(core.vault.follow_key())
        await asyncio.to_thread(run, setup.data, "key", "rotate", secret_key=KEY, next_secret_key=NEXT_KEY)
        await asyncio.to_thread(eventually, lambda: caplog.text)

    setup.run(miss_a_rotation)
    assert caplog.text.count(f"lacks the new key {key_id(NEXT_KEY)}") == 1


def test_a_lost_key_is_not_replaced_until_the_operator_gives_it_up(tmp_path, monkeypatch, capsys):
    setup = arrange(tmp_path / "data")
    monkeypatch.setenv("TOOLPANE_DATA", str(setup.data))
    monkeypatch.delenv("TOOLPANE_DATABASE_URL", raising=False)
    with pytest.raises(Refused, match="is not lost"):
        asyncio.run(commands.reset(yes=True))
    (setup.data / "server/secret.key").unlink()
    with pytest.raises(Refused, match=r"put its file back as .*secret\.key.*`toolpane key reset`"):
        secret(setup)
    with pytest.raises(Refused, match="--yes"):
        asyncio.run(commands.reset())
    commands.backup(tmp_path / "backup.db")
    assert "That key is not here either" in capsys.readouterr().err
    assert not list(setup.data.rglob("*.key"))

    asyncio.run(commands.reset(yes=True))
    assert secret(setup) is None
    setup.secret("office", "acme", "token", "set again")
    assert secret(setup) == "set again"


def test_a_backup_is_of_one_moment(data, tmp_path):
    setup, stop = Setup(data), threading.Event()
    site_id = setup.site("acme").id

    def advance(connection, number):
        set_metadata(connection, "number", str(number))
        connection.execute(update(tables.sites).filter_by(id=site_id).values(created_at=number))

    async def keep_writing(core):
        for number in range(1, 100_000):
            if not stop.is_set():
                await core.database.write(advance, number)

    (writing := threading.Thread(target=setup.run, args=(keep_writing,))).start()
    try:
        eventually(lambda: setup.write(get_metadata, "number"))
        back_up(data, tmp_path / "backup.db")
    finally:
        stop.set()
        writing.join()
    with backups.opened(tmp_path / "backup.db") as backup:
        assert float(get_metadata(backup, "number")) == backup.scalar(select(tables.sites.c.created_at))


def test_what_is_not_a_usable_backup_is_refused(saved, tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLPANE_DATA", str(tmp_path / "data"))
    monkeypatch.delenv("TOOLPANE_DATABASE_URL", raising=False)
    with closing(sqlite3.connect(newer := shutil.copy(saved[1], tmp_path / "newer"))) as file, file:
        file.execute("UPDATE alembic_version SET version_num = '9999'")
    (tmp_path / "cut").write_bytes(saved[1].read_bytes()[:-8192])
    (tmp_path / "empty").touch()
    for name, cause in {newer: "newer Toolpane", "cut": "malformed", "empty": "not a backup"}.items():
        with pytest.raises(Refused, match=cause):
            asyncio.run(commands.restore(tmp_path / name))
    with pytest.raises(Refused, match="There is no data"):
        commands.backup(tmp_path / "nothing")
    assert not (tmp_path / "data").exists()


def test_a_backup_of_the_first_format_is_upgraded_and_left_as_it_is(tmp_path):
    engine = create_engine(f"sqlite:///{tmp_path}/first.db")
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(FOLDER))
        command.upgrade(config, "0001")
        connection.exec_driver_sql("INSERT INTO sites (id, slug, created_at) VALUES ('1', 'acme', 0)")
    engine.dispose()
    before = (tmp_path / "first.db").read_bytes()
    assert restore(Setup(tmp_path / "data"), tmp_path / "first.db").site_id("acme") == "1"
    assert (tmp_path / "first.db").read_bytes() == before
