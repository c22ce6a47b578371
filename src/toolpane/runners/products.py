"""Sends a handler's request to a product, if its installation reaches that product. The credential stays here."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, select

from toolpane.apps.model import AppModel
from toolpane.egress import Egress
from toolpane.egress.paths import under
from toolpane.errors import Forbidden, NotConnected, Refused
from toolpane.installs.versions import serving
from toolpane.people import Site, User, Visitor
from toolpane.sites.products import APP, PERSON, authorization_of, checked_base_url, stored_authorization
from toolpane.store.encryption.vault import Vault
from toolpane.store.tables import installations, products

if TYPE_CHECKING:
    import httpx2

VARIABLE_PREFIX = "TOOLPANE_PRODUCT_"
REQUEST_SECONDS = 55

# Not TRACE, whose reply would repeat the credential.
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
_OUR_HEADERS = ("authorization", "cookie", "host")


class Products:
    def __init__(self, vault: Vault, egress: Egress, public_url: str) -> None:
        self._vault, self._egress, self._public_url = vault, egress, public_url

    async def request(
        self,
        user: User,
        site: Site,
        app: AppModel,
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
        """Send a request as the `user` or the `app`. With any other `acting_as`, it has no credential."""
        import httpx2

        if method.upper() not in _METHODS:
            raise Refused(f"A request to a product takes one of these methods: {', '.join(_METHODS)}.")
        if self._vault.local:
            base, authorization = _from_environment(app, product, acting_as)
        else:
            base, authorization = await self._vault.database.read(self._stored, user, site, app, product, acting_as)
        sent = {name: value for name, value in (headers or {}).items() if name.lower() not in _OUR_HEADERS}
        sent |= {"authorization": authorization} if authorization else {}
        url, body = under(base, path), {"params": params, "content": content, "json": json}
        response = await self._egress.fetch(method, url, seconds=REQUEST_SECONDS, headers=sent, **body)
        # A session's cookie is a credential too.
        response.headers.pop("set-cookie", None)
        response.request = httpx2.Request(method, response.url)
        return response

    def _stored(
        self, connection: Connection, user: User, site: Site, app: AppModel, product: str, acting_as: str | None
    ) -> tuple[str, str | None]:
        where = f"`{site.slug}`. An admin can {{}} at {self._public_url}/admin/sites/{site.slug}/settings."
        if not (url := _reachable(connection, site, app, product)):
            raise NotConnected(f"`{product}` is not connected on {where.format('connect it')}")
        if acting_as not in ("user", "app"):
            return url, None
        whose = APP if acting_as == "app" else PERSON + user.id
        if authorization := stored_authorization(connection, self._vault, site.id, product, whose, url):
            return url, authorization
        if acting_as == "app":
            raise NotConnected(f"`{product}` has no app credential on {where.format('add one')}")
        if isinstance(user, Visitor):
            raise NotConnected(f"This tool needs a person's own account in `{product}`, so a visitor cannot use it.")
        raise NotConnected(
            f"This tool acts as {user.email} in `{product}`, and has no credential of theirs. "
            f"They can add one at {self._public_url}/account#products, and then try again."
        )


def _reachable(connection: Connection, site: Site, model: AppModel, product: str) -> str | None:
    """Check that the app may reach the product, and give its base URL if it has one."""
    app = model.name
    query = select(products.c.name, products.c.base_url).join(installations)
    rows = connection.execute(query.where(installations.c.site_id == site.id, installations.c.app == app))
    installed: dict[str, str | None] = {row.name: row.base_url for row in rows}
    if product not in installed:
        raise Forbidden(
            f"The app `{app}` is not installed in `{product[:100]}` on the site `{site.slug}`, so it cannot reach it."
        )
    served = serving(connection, site.id, app)
    if product not in model.compatibility and not (served and served.product == product):
        raise Forbidden(
            f"This call is served by another installation of `{app}`, which cannot reach `{product}`. "
            "An app reaches several products only if its manifest lists them under `app.compatibility`."
        )
    return installed[product]


def _from_environment(model: AppModel, product: str, acting_as: str | None) -> tuple[str, str | None]:
    """Read a product's URL and credential on an author's machine, where the app counts as installed in each."""
    prefix, listed = VARIABLE_PREFIX + re.sub("[^A-Z0-9]", "_", product.upper()), model.compatibility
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
