"""The pages that span sites: the sites themselves, people, and the library of apps."""

from starlette.responses import Response

from toolpane.bodies import MAX_BYTES
from toolpane.errors import Forbidden, NotFound, Refused
from toolpane.sites import directory, library, links, people
from toolpane.sites.authority import require_org_admin
from toolpane.web.admin.visit import ShownOnce, Visit, route
from toolpane.web.inputs import Upload, is_multipart, multipart_body
from toolpane.web.listings import listing


async def show_sites(visit: Visit) -> Response:
    if not visit.request.state.session.administers:
        raise Forbidden("You are not an admin of any site. An admin of your site can make you one.")
    return visit.show(
        "sites", sites=await listing(visit.request, "sites", ("slug",), directory.list_sites, visit.actor)
    )


async def add_site(visit: Visit) -> Response:
    site = await visit.change(directory.add_site, (await visit.fields())["name"].strip())
    return visit.go(f"/sites/{site.slug}/members")


async def show_people(visit: Visit, once: ShownOnce | None = None) -> Response:
    everyone = await listing(visit.request, "people", ("email",), people.list_people, visit.actor)
    return visit.show("people", once, people=everyone)


async def set_org_admin(visit: Visit) -> Response:
    fields = await visit.fields()
    await visit.change(people.set_org_admin, fields["email"], bool(fields["on"]))
    return visit.go("/people")


async def reset_link(visit: Visit) -> ShownOnce:
    email = (await visit.fields())["email"]
    url = visit.core.public_url + await visit.change(links.reset, email)
    return ShownOnce(f"Reset link for {email}", url, "Send it to them yourself. It works once, within a day.")


async def reset(visit: Visit) -> Response:
    return await show_people(visit, await reset_link(visit))


async def delete_person(visit: Visit) -> Response:
    await visit.change(people.remove_person, (await visit.fields())["email"])
    return visit.go("/people")


async def show_library(visit: Visit, added: library.Added | None = None) -> Response:
    require_org_admin(visit.actor, "manage the server's apps")
    apps = await listing(visit.request, "apps", ("name",), library.list_apps)
    bundled = sorted(library.BUNDLED)
    return visit.show("library", apps=apps, added=added, bundled=bundled, megabytes=MAX_BYTES // 1_000_000)


async def upload(visit: Visit) -> Response:
    require_org_admin(visit.actor, "add an app's code")
    parts = await multipart_body(visit.request, max_files=1, max_fields=0) if is_multipart(visit.request) else {}
    if not isinstance(file := parts.get("file"), Upload):
        raise Refused("Choose a zip file of the app's folder.")
    return await show_library(visit, await library.add_zip(visit.core.database, visit.actor, file.content, file.name))


async def add_bundled(visit: Visit) -> Response:
    require_org_admin(visit.actor, "add an app's code")
    if not (folder := library.BUNDLED.get((await visit.fields())["app"])):
        raise NotFound("No such app comes with Toolpane.")
    return await show_library(visit, await library.add_folder(visit.core.database, visit.actor, folder))


async def delete_app(visit: Visit) -> Response:
    await visit.change(library.delete_app, (await visit.fields())["app"])
    return visit.go("/library")


routes = [
    route("GET", "", show_sites),
    route("POST", "/sites", add_site),
    route("GET", "/people", show_people),
    route("POST", "/people/org-admin", set_org_admin),
    route("POST", "/people/reset", reset),
    route("POST", "/people/delete", delete_person),
    route("GET", "/library", show_library),
    route("POST", "/library/upload", upload),
    route("POST", "/library/bundled", add_bundled),
    route("POST", "/library/delete", delete_app),
]
