"""The secrets that a site's admins give an installed app."""

import msgspec
from sqlalchemy import Connection

from toolpane.errors import NotFound, Refused
from toolpane.installs.installations import installations_of
from toolpane.sites.authority import Actor, administer, record_change
from toolpane.store.encryption.vault import Vault


class Secret(msgspec.Struct, frozen=True):
    """All that is ever shown of one."""

    name: str


def set_secret(
    connection: Connection, actor: Actor, vault: Vault, site_id: str, app: str, name: str, value: str
) -> None:
    installations_of(connection, administer(connection, actor, site_id), app)
    if not value:
        raise Refused(f"The value for `{name[:100]}` is empty. Give one, or remove the secret.")
    vault.of(site_id, app).write(connection, name, value)
    record_change(connection, actor, "set secret", site_id, app=app, target=name)


def remove_secret(connection: Connection, actor: Actor, vault: Vault, site_id: str, app: str, name: str) -> None:
    installations_of(connection, administer(connection, actor, site_id), app)
    if not (name.isprintable() and vault.of(site_id, app).remove(connection, name)):
        raise NotFound(f"The app `{app}` has no secret `{name[:100]}` on this site. See `toolpane secret list`.")
    record_change(connection, actor, "remove secret", site_id, app=app, target=name)


def list_secrets(connection: Connection, vault: Vault, site_id: str, app: str) -> list[Secret]:
    return [Secret(name) for name in vault.of(site_id, app).names(connection)]
