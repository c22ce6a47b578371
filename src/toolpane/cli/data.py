"""The operator's commands for the data as a whole: `toolpane audit`, `backup`, `restore` and `key`."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators
from sqlalchemy import Connection

from toolpane.cli.operator import Yes, confirm, on_server, site_id_of
from toolpane.cli.output import AsCsv, AsJson, export_format, print_export, print_rows, say
from toolpane.errors import Refused
from toolpane.server.data import require_shared_key, server_folder
from toolpane.settings import from_environment
from toolpane.sites.audit_export import Exported, export_audit
from toolpane.sites.authority import OPERATOR, record_change
from toolpane.store import backups, rotation
from toolpane.store.audit.search import Filter, Kind, search
from toolpane.store.backups import Revoked
from toolpane.store.database import Database, operator_errors, sqlite
from toolpane.store.database.backend import backend_for
from toolpane.store.database.signals import announce
from toolpane.store.encryption import keys
from toolpane.store.encryption.vault import KEY_CHANGED
from toolpane.store.server_metadata import KEY_ID, get_metadata, set_metadata

_COLUMNS = ["at", "site", "actor", "door", "event", "app", "target", "outcome", "ask_id", "detail"]

key_commands = App(name="key")


async def audit(
    *,
    site: str | None = None,
    actor: str | None = None,
    app: str | None = None,
    target: str | None = None,
    kind: Kind | None = None,
    outcome: str | None = None,
    ask: str | None = None,
    since: str | None = None,
    until: str | None = None,
    before: int | None = None,
    limit: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=1_000_000))] = 50,
    everything: Annotated[bool, Parameter(name="--all")] = False,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Print the audit log, the newest record first.

    Args:
        site: Only this site's records.
        actor: Who acted: an address, or `operator`.
        app: Only this app's.
        target: What was acted on: a tool, an endpoint or a person.
        kind: Calls, the steps of asks, or all else.
        outcome: Such as `ok`, `refused`, `error` or `verified`.
        ask: An ask's id, for who asked, who answered and what ran.
        since: The first day or time, such as 2026-01-31 or 2026-01-31T09:30, in UTC.
        until: The last day or time.
        before: Only records older than the one with this id.
        limit: The most records to print.
        everything: With --json, export every record that matches. --csv always does.
    """
    format, out = export_format(as_json, as_csv), sys.stdout.buffer
    if everything and not format:
        raise Refused("--all is for an export. Add --json or --csv.")
    async with on_server() as core:
        wanted = Filter(
            site_id=await site_id_of(core.database, site),
            actor=actor,
            app=app,
            target=target,
            kind=kind,
            outcome=outcome,
            ask_id=ask,
            since=since,
            until=until,
            before=before,
        )
        if format and (everything or as_csv):
            return await print_export(out, await export_audit(core.database, OPERATOR, wanted), Exported, format)
        found = await core.database.scan(search, wanted, limit)
    print_rows(found.entries, as_json, "No record matches.", _COLUMNS)
    if found.older:
        say(f"For older records, add --before {found.older}")
    return None


def backup(file: Path, /, *, replace: bool = False) -> None:
    """Save all the data as of one moment, whether or not the server is running. The key is left out.

    Args:
        file: Where to write it.
        replace: Overwrite the file if it exists.
    """
    settings = from_environment()
    folder = server_folder(settings)
    if file.exists() and not replace:
        raise Refused(f"{file} exists. Choose another name, or add --replace.")
    if not file.parent.is_dir():
        raise Refused(f"There is no folder {file.parent}. Make it first.")
    if file.resolve().is_relative_to(folder.resolve()):
        raise Refused(f"A backup cannot go into the server's own folder, {folder}.")
    if not (settings.database_url or (folder / sqlite.FILE_NAME).exists()):
        raise Refused(f"There is no data in {folder}. Check TOOLPANE_DATA and TOOLPANE_DATABASE_URL.")
    with operator_errors("make the backup"), contextlib.closing(backend_for(folder, settings.database_url)) as source:
        key_id = backups.back_up(source, file)
    held = keys.Keys(folder, settings.secret_key, settings.next_secret_key, may_create=False)
    say(f"Saved {file}. Its secrets are encrypted with the key {key_id}, which it does not hold.")
    if kept_in := key_id and held.place_of(key_id):
        say(f"To restore them you need that key, so keep a copy of {kept_in}, apart from the backup.")
    else:
        say("That key is not here either. Unless you have it elsewhere, this backup needs `restore --without-secrets`.")


async def restore(
    file: Path,
    /,
    *,
    replace: bool = False,
    key_file: Path | None = None,
    without_secrets: bool = False,
    move: bool = False,
) -> None:
    """Load a backup into this server's database, whole or not at all. Running nodes follow.

    Args:
        file: The backup, from either kind of database.
        replace: Delete the data that the server has now, but for its later audit records.
        key_file: A file with the key of the server that made the backup, if this one lacks it.
        without_secrets: Leave out all that is encrypted, since its key is lost.
        move: Keep the backup's pending asks, since the server that made it has not run since.
    """

    def change(connection: Connection) -> Revoked:
        ended = backups.restore(
            connection, saved, core.vault, replace=replace, with_secrets=not without_secrets, is_move=move
        )
        record_change(connection, OPERATOR, "restore", detail=file.name)
        return ended

    with operator_errors("restore the backup"), backups.opened(file) as saved:
        async with on_server() as core:
            core.vault.keys.add_files(*filter(None, [key_file]))
            async with core.database.restoring():
                ended = await core.database.write(change)
    secrets = "were left out" if without_secrets else "are now encrypted with this server's key"
    say(f"Restored {file}. Its secrets {secrets}.")
    if ended.asks:
        say(f"Cancelled the asks that have or may have ended since the backup: {len(ended.asks):,}. See the audit.")


@key_commands.command
async def rotate() -> None:
    """Encrypt everything with a new key: TOOLPANE_NEXT_SECRET_KEY, or else a new file in the data folder."""

    def change(connection: Connection) -> int:
        record_change(connection, OPERATOR, "rotate key", detail=f"from {old} to {new}")
        return rotation.rotate(connection, core.vault, new)

    async with on_server() as core:
        held, old = core.vault.keys, keys.key_id(core.vault.key)
        if held.configured and not held.next_key:
            raise Refused("Set TOOLPANE_NEXT_SECRET_KEY to the new key: first on every node, and then here.")
        with operator_errors("rotate the key"):
            new = keys.key_id(held.next_key or held.replace_file())
            count = await core.database.write(change)
    say(f"The key is now {new}. Values encrypted again: {count}.")
    if held.next_key:
        say("On every node, make it TOOLPANE_SECRET_KEY, and unset TOOLPANE_NEXT_SECRET_KEY.")
        say(f"Keep the old key, {old}, for as long as you keep backups from before now.")
    else:
        say(f"It is in {held.folder / keys.FILE_NAME}. Earlier backups need {held.retired_file(old)}.")


@key_commands.command
async def reset(*, yes: Yes = False) -> None:
    """Give up a key that is lost: delete all that it encrypted, and go on with a new one."""

    def change(connection: Connection) -> None:
        rotation.forget_sealed(connection)
        set_metadata(connection, KEY_ID, new)
        announce(connection, KEY_CHANGED)
        record_change(connection, OPERATOR, "reset key", detail=f"from {lost} to {new}")

    settings = from_environment()
    require_shared_key(settings)
    held = keys.Keys(server_folder(settings), settings.secret_key, settings.next_secret_key, may_create=False)
    with operator_errors("reset the key"), contextlib.closing(Database(held.folder, settings.database_url)) as database:
        if not (lost := await database.read(get_metadata, KEY_ID)):
            raise Refused("There is no data with a key. Check TOOLPANE_DATA and TOOLPANE_DATABASE_URL.")
        if place := held.place_of(lost):
            raise Refused(f"The key is not lost: it is in {place}. To change it, run `toolpane key rotate`.")
        confirm(yes, "every secret, stored credential and webhook, and the key that signs tokens for remotes")
        new = keys.key_id(held.configured or held.replace_file())
        await database.write(change)
    say(f"The key is now {new}, in {held.place_of(new)}. Set the secrets, credentials and webhooks again.")
