"""A site's image hosts."""

from collections.abc import Iterable

from sqlalchemy import Connection, select, update

from toolpane.apps.model import HOST
from toolpane.errors import Refused
from toolpane.sites.authority import Actor, administer, record_change
from toolpane.store.tables import sites

MAX_IMAGE_HOSTS = 100


def image_hosts(connection: Connection, site_id: str) -> list[str]:
    return connection.scalar(select(sites.c.image_hosts).where(sites.c.id == site_id)) or []


def set_image_hosts(connection: Connection, actor: Actor, site_id: str, hosts: Iterable[str]) -> None:
    administer(connection, actor, site_id)
    names = sorted({host.lower() for host in hosts})
    if bad := next((name for name in names if len(name) > 255 or not HOST.fullmatch(name)), None):
        raise Refused(f"`{bad[:100]}` is not a host. Write `example.com` or `*.example.com`, with no scheme or path.")
    if len(names) > MAX_IMAGE_HOSTS:
        raise Refused(f"A site can list up to {MAX_IMAGE_HOSTS} image hosts. `*.example.com` stands for many.")
    connection.execute(update(sites).where(sites.c.id == site_id).values(image_hosts=names))
    record_change(connection, actor, "set image hosts", site_id, detail=", ".join(names) or "none")
