"""Connects a site's products: an admin's base URL and app credential, and each person's own credential."""

import base64
import re

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, delete, select, update

from toolpane import jsontext
from toolpane.egress.paths import base_url
from toolpane.errors import NotFound, Refused
from toolpane.sites.authority import Actor, administer, lock_site, record_change
from toolpane.store.encryption.vault import Secrets, Vault
from toolpane.store.tables import members, products, secrets, sites

# No app's holder starts with a colon.
HOLDER = ":product:"
# Whose credential it is, in the vault. A person's has their id after the prefix.
APP, PERSON = "app", "user:"

_CREDENTIAL = re.compile(r"(?i:(basic|bearer) )?([!-~]{1,8000})")


class ConnectedProduct(Struct, frozen=True):
    """A product that a person can add their credential to."""

    site: str
    product: str
    base_url: str
    has_credential: bool


def authorization_of(credential: str) -> str:
    """The `Authorization` header that a credential stands for."""
    if not (found := _CREDENTIAL.fullmatch(credential.strip())):
        raise Refused("A credential is `EMAIL:API_TOKEN`, or a bearer token, in ASCII with no spaces.")
    scheme, token = found.groups()
    if not scheme and ":" in token:
        return "Basic " + base64.b64encode(token.encode()).decode()
    return f"{(scheme or 'bearer').title()} {token}"


def checked_base_url(text: str) -> str:
    if not (url := base_url(text.strip())):
        raise Refused("A base URL is like https://example.atlassian.net, with no password, query or fragment.")
    return url


def connect(
    connection: Connection, actor: Actor, vault: Vault, site_id: str, product: str, url: str, credential: str = ""
) -> None:
    """Set a product's base URL, and the app's credential if one is given. A new URL drops all credentials."""
    administer(connection, actor, site_id)
    old, new = _existing_url(connection, site_id, product), checked_base_url(url)
    if new != old:
        _set_url(connection, site_id, product, new)
    if credential:
        _store(connection, _credentials(vault, site_id, product), APP, new, credential)
    notes = [new, *["dropped all credentials"] * (old not in (None, new)), *["set the app's"] * bool(credential)]
    record_change(connection, actor, "connect product", site_id, target=product, detail="; ".join(notes))


def disconnect(connection: Connection, actor: Actor, site_id: str, product: str) -> None:
    administer(connection, actor, site_id)
    if not _existing_url(connection, site_id, product):
        raise NotFound(f"The product `{product}` is not connected.")
    _set_url(connection, site_id, product, None)
    record_change(connection, actor, "disconnect product", site_id, target=product)


def set_own_credential(
    connection: Connection, actor: Actor, vault: Vault, site: str, product: str, url: str, credential: str
) -> None:
    """Store the actor's credential, unless the base URL is no longer the `url` that they saw."""
    site_id = _site_of(connection, actor, site)
    if _existing_url(connection, site_id, product) != url:
        raise Refused(f"The address of `{product}` has changed, so nothing was saved. Check the new one.")
    _store(connection, _credentials(vault, site_id, product), PERSON + actor.id, url, credential)
    record_change(connection, actor, "set own credential", site_id, target=product, detail=url)


def remove_own_credential(connection: Connection, actor: Actor, vault: Vault, site: str, product: str) -> None:
    site_id = _site_of(connection, actor, site)
    if not (product.isprintable() and _credentials(vault, site_id, product).remove(connection, PERSON + actor.id)):
        raise NotFound(f"You have no credential for `{product[:100]}` on this site.")
    record_change(connection, actor, "remove own credential", site_id, target=product)


def connected_for(connection: Connection, user_id: str) -> list[ConnectedProduct]:
    query = (
        select(sites.c.slug, products.c.name, products.c.base_url, has_credential(PERSON + user_id))
        .select_from(products.join(sites).join(members))
        .where(members.c.user_id == user_id, products.c.base_url.is_not(None))
    )
    return [ConnectedProduct(*row) for row in connection.execute(query.order_by(sites.c.slug, products.c.name))]


def has_credential(whose: str) -> ColumnElement[bool]:
    """Return a column for a query of `products`: whether this credential is stored."""
    row = secrets.c
    return select(row.name).filter_by(site_id=products.c.site_id, holder=HOLDER + products.c.name, name=whose).exists()


def stored_authorization(
    connection: Connection, vault: Vault, site_id: str, product: str, whose: str, url: str
) -> str | None:
    stored = _credentials(vault, site_id, product).read(connection, whose)
    given_for, authorization = msgspec.json.decode(stored) if stored else (None, None)
    return authorization if given_for == url else None


def forget_person(connection: Connection, site_id: str, user_id: str) -> None:
    theirs = delete(secrets).where(secrets.c.holder.startswith(HOLDER), secrets.c.name == PERSON + user_id)
    connection.execute(theirs.filter_by(site_id=site_id))


def forget_credentials(connection: Connection, site_id: str, product: str) -> None:
    connection.execute(delete(secrets).filter_by(site_id=site_id, holder=HOLDER + product))


def _credentials(vault: Vault, site_id: str, product: str) -> Secrets:
    return vault.of(site_id, HOLDER + product)


def _store(connection: Connection, stored: Secrets, whose: str, url: str, credential: str) -> None:
    """Store a credential with its URL, so a request that a change overtakes cannot send it to another host."""
    stored.write(connection, whose, jsontext.dumps([url, authorization_of(credential)]))


def _set_url(connection: Connection, site_id: str, product: str, url: str | None) -> None:
    connection.execute(update(products).filter_by(site_id=site_id, name=product).values(base_url=url))
    forget_credentials(connection, site_id, product)


def _existing_url(connection: Connection, site_id: str, product: str) -> str | None:
    query = select(products.c.name, products.c.base_url).filter_by(site_id=site_id)
    urls: dict[str, str | None] = {row.name: row.base_url for row in connection.execute(query)}
    if product not in urls:
        raise NotFound(f"This site has no product `{product[:100]}`. An admin can add it.")
    return urls[product]


def _site_of(connection: Connection, actor: Actor, slug: str) -> str:
    query = select(sites.c.slug, sites.c.id).join(members).where(members.c.user_id == actor.id)
    theirs = {row.slug: row.id for row in connection.execute(query)}
    if slug not in theirs:
        raise NotFound(f"You are not a member of a site `{slug[:100]}`.")
    return lock_site(connection, theirs[slug]).id
