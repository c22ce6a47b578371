"""Adds, lists and removes sites, and the products that each one uses."""

import re
import secrets
import time

from msgspec import Struct
from sqlalchemy import Connection, delete, func, select

from toolpane.errors import NotFound, Refused
from toolpane.people import AUDITING_ROLES, Site
from toolpane.sites.authority import Actor, administer, record_change, require_org_admin
from toolpane.sites.products import APP, forget_credentials, has_credential
from toolpane.store.database import insert_new
from toolpane.store.pagination import ALL_ROWS, Page
from toolpane.store.tables import installations, members, products, sites

DEFAULT_PRODUCT = "default"

_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,62}")


class ListedSite(Struct, frozen=True):
    slug: str
    members: int
    apps: int


class Product(Struct, frozen=True):
    name: str
    apps: list[str]
    base_url: str | None = None
    app_credential: bool = False


def add_site(connection: Connection, actor: Actor, slug: str) -> Site:
    require_org_admin(actor, "add a site")
    site = Site(secrets.token_hex(8), _checked("site", slug))
    if not insert_new(connection, sites, id=site.id, slug=slug, created_at=time.time()):
        raise Refused(f"There is already a site `{slug}`. Choose another name.")
    insert_new(connection, products, site_id=site.id, name=DEFAULT_PRODUCT)
    record_change(connection, actor, "add site", site.id, target=slug)
    return site


def remove_site(connection: Connection, actor: Actor, site_id: str) -> None:
    """Delete a site with all that it holds, but for its audit records."""
    require_org_admin(actor, "remove a site")
    site = administer(connection, actor, site_id)
    connection.execute(delete(sites).where(sites.c.id == site_id))
    record_change(connection, actor, "remove site", site_id, target=site.slug)


def list_sites(connection: Connection, actor: Actor, page: Page = ALL_ROWS) -> list[ListedSite]:
    """List the sites that the actor may administer or audit."""
    people = select(func.count()).where(members.c.site_id == sites.c.id)
    apps = select(func.count(installations.c.app.distinct())).where(installations.c.site_id == sites.c.id)
    query = select(sites.c.slug, people.scalar_subquery(), apps.scalar_subquery()).where(page.finds(sites.c.slug))
    if not actor.is_org_admin:
        query = query.where(
            sites.c.id.in_(
                select(members.c.site_id).filter_by(user_id=actor.id).where(members.c.role.in_(AUDITING_ROLES))
            )
        )
    return [ListedSite(*row) for row in connection.execute(page.of(query, sites.c.slug))]


def add_product(connection: Connection, actor: Actor, site_id: str, name: str) -> None:
    site = administer(connection, actor, site_id)
    if not insert_new(connection, products, site_id=site_id, name=_checked("product", name)):
        raise Refused(f"The site `{site.slug}` already has the product `{name}`.")
    record_change(connection, actor, "add product", site_id, target=name)


def remove_product(connection: Connection, actor: Actor, site_id: str, name: str) -> None:
    site = administer(connection, actor, site_id)
    if name == DEFAULT_PRODUCT:
        raise Refused(f"Every site keeps the product `{DEFAULT_PRODUCT}`.")
    if not (product := next((each for each in list_products(connection, site_id) if each.name == name), None)):
        raise NotFound(f"The site `{site.slug}` has no product `{name[:100]}`. See `toolpane product list`.")
    if product.apps:
        raise Refused(f"The product `{name}` still has apps. Uninstall them first: {', '.join(product.apps)}.")
    connection.execute(delete(products).filter_by(site_id=site_id, name=name))
    forget_credentials(connection, site_id, name)
    record_change(connection, actor, "remove product", site_id, target=name)


def list_products(connection: Connection, site_id: str) -> list[Product]:
    query = select(products.c.name, products.c.base_url, has_credential(APP), installations.c.app)
    query = query.outerjoin(installations).where(products.c.site_id == site_id)
    order = (products.c.name != DEFAULT_PRODUCT, products.c.name, installations.c.app)
    found: dict[str, Product] = {}
    for name, url, credential, app in connection.execute(query.order_by(*order)):
        found.setdefault(name, Product(name, [], url, credential)).apps.extend([app] if app else [])
    return list(found.values())


def _checked(kind: str, name: str) -> str:
    if not _NAME.fullmatch(name):
        raise Refused(
            f"`{name[:100]}` cannot name a {kind}. Use up to 63 lower-case letters, digits, `-` and `_`, "
            "starting with a letter or a digit."
        )
    return name
