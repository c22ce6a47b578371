"""A site's members and invitations."""

from starlette.responses import Response

from toolpane.sites import links, members, people
from toolpane.sites.stored import standing
from toolpane.web.admin.organization import reset_link
from toolpane.web.admin.visit import ShownOnce, Visit, route
from toolpane.web.listings import listing
from toolpane.web.pages import redirect


async def show_members(visit: Visit, once: ShownOnce | None = None) -> Response:
    request, site_id = visit.request, visit.site.id
    return visit.show(
        "members",
        once,
        members=await listing(request, "members", ("email",), members.list_members, site_id),
        is_member=bool(await visit.core.database.read(standing, site_id, visit.actor.id)),
        invitations=await listing(request, "invitations", ("email",), members.list_invitations, site_id),
        roles=members.ROLES,
    )


async def invite(visit: Visit) -> Response:
    fields = await visit.fields()
    path = await visit.change(
        links.invitation, fields["email"], visit.site.id, fields["role"], fields["groups"].split(",")
    )
    advice = "Send it to them yourself. It works once, within seven days."
    return await show_members(
        visit, ShownOnce(f"Invitation for {fields['email']}", visit.core.public_url + path, advice)
    )


async def withdraw(visit: Visit) -> Response:
    await visit.change(members.withdraw_invitation, visit.site.id, (await visit.fields())["email"])
    return visit.go("/members")


async def join(visit: Visit) -> Response:
    await visit.change(people.add_person, visit.site.id, visit.actor.email, "admin")
    return visit.go("/members")


async def change(visit: Visit) -> Response:
    fields = await visit.fields()
    groups = fields["groups"].split(",") if "groups" in fields else None
    await visit.change(members.change_member, visit.site.id, fields["email"], fields.get("role"), groups)
    return visit.go("/members")


async def remove(visit: Visit) -> Response:
    email = (await visit.fields())["email"]
    await visit.change(members.remove_member, visit.site.id, email)
    has_left = email == visit.actor.email and not visit.actor.is_org_admin
    return redirect("/") if has_left else visit.go("/members")


async def reset(visit: Visit) -> Response:
    return await show_members(visit, await reset_link(visit))


routes = [
    route("GET", "/sites/{site}/members", show_members),
    *(
        route("POST", f"/sites/{{site}}/members/{action.__name__}", action)
        for action in (invite, withdraw, join, change, remove, reset)
    ),
]
