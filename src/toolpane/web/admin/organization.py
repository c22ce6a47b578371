"""The pages that span sites: the sites themselves, people, and the library of apps."""

from starlette.responses import Response

from toolpane.accounts import links, passkeys, people
from toolpane.bodies import MAX_BYTES
from toolpane.errors import Forbidden, NotFound, Refused
from toolpane.installs import library
from toolpane.sites import directory
from toolpane.sites.authority import require_org_admin
from toolpane.web.admin.requests import AdminRequest, ShownOnce, route
from toolpane.web.inputs import Upload, is_multipart, multipart_body
from toolpane.web.listings import listing


async def show_sites(admin: AdminRequest) -> Response:
    if not admin.request.state.session.administers:
        raise Forbidden("You are not an admin of any site. An admin of your site can make you one.")
    return admin.show(
        "sites", sites=await listing(admin.request, "sites", ("slug",), directory.list_sites, admin.actor)
    )


async def add_site(admin: AdminRequest) -> Response:
    site = await admin.change(directory.add_site, (await admin.fields())["name"].strip())
    return admin.go(f"/sites/{site.slug}/members")


async def show_people(admin: AdminRequest, once: ShownOnce | None = None) -> Response:
    everyone = await listing(admin.request, "people", ("email",), people.list_people, admin.actor)
    holders = await admin.core.database.read(passkeys.holders_among, [each.email for each in everyone.rows])
    return admin.show("people", once, people=everyone, passkey_holders=holders)


async def set_org_admin(admin: AdminRequest) -> Response:
    fields = await admin.fields()
    await admin.change(people.set_org_admin, fields["email"], bool(fields["on"]))
    return admin.go("/people")


def how_it_travels(admin: AdminRequest) -> str:
    return "The link is being mailed to them." if admin.core.outbox.has_mail else "Send them the link yourself."


async def reset_link(admin: AdminRequest) -> ShownOnce:
    email = (await admin.fields())["email"]
    url = admin.core.public_url + await admin.change(links.reset, email, admin.core.outbox)
    ended = "Their password, passkeys, sessions and connections have ended."
    advice = f"{ended} {how_it_travels(admin)} It works once, within a day."
    return ShownOnce(f"Reset link for {email}", url, advice)


async def reset(admin: AdminRequest) -> Response:
    return await show_people(admin, await reset_link(admin))


async def clear_passkeys(admin: AdminRequest) -> Response:
    await admin.change(people.clear_passkeys, (await admin.fields())["email"])
    return admin.go("/people")


async def delete_person(admin: AdminRequest) -> Response:
    await admin.change(people.remove_person, (await admin.fields())["email"])
    return admin.go("/people")


async def show_library(admin: AdminRequest, added: library.Added | None = None) -> Response:
    require_org_admin(admin.actor, "manage the server's apps")
    apps = await listing(admin.request, "apps", ("name",), library.list_apps)
    bundled = sorted(library.BUNDLED)
    return admin.show("library", apps=apps, added=added, bundled=bundled, megabytes=MAX_BYTES // 1_000_000)


async def upload(admin: AdminRequest) -> Response:
    require_org_admin(admin.actor, "add an app's code")
    parts = await multipart_body(admin.request, max_files=1, max_fields=2) if is_multipart(admin.request) else {}
    if not isinstance(file := parts.get("file"), Upload):
        raise Refused("Choose a zip file of the app's folder.")
    return await show_library(admin, await library.add_zip(admin.core.database, admin.actor, file.content, file.name))


async def add_bundled(admin: AdminRequest) -> Response:
    require_org_admin(admin.actor, "add an app's code")
    if not (folder := library.BUNDLED.get((await admin.fields())["app"])):
        raise NotFound("No such app comes with Toolpane.")
    return await show_library(admin, await library.add_folder(admin.core.database, admin.actor, folder))


async def delete_app(admin: AdminRequest) -> Response:
    await admin.change(library.delete_app, (await admin.fields())["app"])
    return admin.go("/library")


routes = [
    route("GET", "", show_sites),
    route("POST", "/sites", add_site),
    route("GET", "/people", show_people),
    route("POST", "/people/org-admin", set_org_admin),
    route("POST", "/people/reset", reset),
    route("POST", "/people/clear-passkeys", clear_passkeys),
    route("POST", "/people/delete", delete_person),
    route("GET", "/library", show_library),
    route("POST", "/library/upload", upload),
    route("POST", "/library/bundled", add_bundled),
    route("POST", "/library/delete", delete_app),
]
