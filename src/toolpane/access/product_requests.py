"""Sends a handler's request to a product, if its installation reaches that product. The credential stays here."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, select

from toolpane.apps.context import Context
from toolpane.egress.paths import under
from toolpane.errors import Forbidden, NotConnected, Refused
from toolpane.installs.versions import serving
from toolpane.people import Visitor
from toolpane.sites.products import APP, PERSON, authorization_of, checked_base_url, stored_authorization
from toolpane.store.tables import installations, products

if TYPE_CHECKING:
    import httpx2

VARIABLE_PREFIX = "TOOLPANE_PRODUCT_"
REQUEST_SECONDS = 55

# Not TRACE, whose reply would repeat the credential.
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
_OUR_HEADERS = ("authorization", "cookie", "host")


async def request_product(
    public_url: str,
    context: Context,
    product: str,
    acting_as: str | None,
    path: str,
    *,
    method: str = "GET",
    headers: Mapping[str, str] | None = None,
    params: Any = None,
    content: bytes | None = None,
    json: Any = None,
) -> httpx2.Response:
    """`acting_as` is `user` or `app`. With anything else, the request has no credential."""
    import httpx2

    if method.upper() not in _METHODS:
        raise Refused(f"A request to a product takes one of these methods: {', '.join(_METHODS)}.")
    if context._services.vault.local:
        base, authorization = _from_environment(context, product, acting_as)
    else:
        base, authorization = await context._services.database.read(_stored, context, product, acting_as, public_url)
    sent = {name: value for name, value in (headers or {}).items() if name.lower() not in _OUR_HEADERS}
    sent |= {"authorization": authorization} if authorization else {}
    url, body = under(base, path), {"params": params, "content": content, "json": json}
    response = await context._services.egress.fetch(method, url, seconds=REQUEST_SECONDS, headers=sent, **body)
    # A session's cookie is a credential too.
    response.headers.pop("set-cookie", None)
    response.request = httpx2.Request(method, response.url)
    return response


def _stored(
    connection: Connection, context: Context, product: str, acting_as: str | None, public_url: str
) -> tuple[str, str | None]:
    site = context.site
    settings = f"{public_url}/admin/sites/{site.slug}/settings"
    if not (url := _reachable(connection, context, product)):
        raise NotConnected(f"`{product}` is not connected on `{site.slug}`. An admin can connect it at {settings}.")
    if acting_as not in ("user", "app"):
        return url, None
    whose = APP if acting_as == "app" else PERSON + context.user.id
    if authorization := stored_authorization(connection, context._services.vault, site.id, product, whose, url):
        return url, authorization
    if acting_as == "app":
        raise NotConnected(f"`{product}` has no app credential on `{site.slug}`. An admin can add one at {settings}.")
    if isinstance(context.user, Visitor):
        raise NotConnected(f"This tool needs a person's own account in `{product}`, so a visitor cannot use it.")
    raise NotConnected(
        f"This tool acts as {context.user.email} in `{product}`, and has no credential of theirs. "
        f"They can add one at {public_url}/account#products, and then try again."
    )


def _reachable(connection: Connection, context: Context, product: str) -> str | None:
    """The product's base URL, if it has one."""
    site, app = context.site, context.app
    query = select(products.c.name, products.c.base_url).join(installations)
    rows = connection.execute(query.where(installations.c.site_id == site.id, installations.c.app == app))
    installed: dict[str, str | None] = {row.name: row.base_url for row in rows}
    if product not in installed:
        raise Forbidden(
            f"The app `{app}` is not installed in `{product[:100]}` on the site `{site.slug}`, so it cannot reach it."
        )
    served = serving(connection, site.id, app)
    if product not in context._model.compatibility and not (served and served.product == product):
        raise Forbidden(
            f"This call is served by another installation of `{app}`, which cannot reach `{product}`. "
            "An app reaches several products only if its manifest lists them under `app.compatibility`."
        )
    return installed[product]


def _from_environment(context: Context, product: str, acting_as: str | None) -> tuple[str, str | None]:
    """On an author's machine, the app counts as installed in each product that has a URL."""
    prefix, listed = VARIABLE_PREFIX + re.sub("[^A-Z0-9]", "_", product.upper()), context._model.compatibility
    if listed and product not in listed:
        raise Forbidden(f"The app cannot reach `{product[:100]}`: its manifest's `app.compatibility` does not list it.")
    url = checked_base_url(_variable(f"{prefix}_URL", f"`{product[:100]}` is not connected"))
    if acting_as not in ("user", "app"):
        return url, None
    lack = f"`{product[:100]}` has no credential for the {acting_as}"
    return url, authorization_of(_variable(f"{prefix}_{acting_as.upper()}_CREDENTIAL", lack))


def _variable(name: str, lack: str) -> str:
    if not (value := os.getenv(name)):
        raise NotConnected(f"{lack}. Set the environment variable {name}, and start again.")
    return value
