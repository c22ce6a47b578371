"""A site's members and invitations."""

from starlette.responses import Response

from toolpane.accounts import links, people
from toolpane.installs.switches import find_shortages
from toolpane.sites import members
from toolpane.sites.members import find_member
from toolpane.web.admin.organization import how_it_travels, reset_link
from toolpane.web.admin.requests import AdminRequest, ShownOnce, route
from toolpane.web.listings import listing
from toolpane.web.pages import redirect


async def show_members(admin: AdminRequest, once: ShownOnce | None = None) -> Response:
    request, site_id = admin.request, admin.site.id
    return admin.show(
        "members",
        once,
        members=await listing(request, "members", ("email",), members.list_members, site_id),
        is_member=bool(await admin.core.database.read(find_member, site_id, admin.actor.id)),
        invitations=await listing(request, "invitations", ("email",), members.list_invitations, site_id),
        shortages=await find_shortages(admin.core.database, admin.core.versions, admin.site),
        roles=members.ROLES,
    )


async def invite(admin: AdminRequest) -> Response:
    fields = await admin.fields()
    path = await admin.change(
        links.invitation, fields["email"], admin.site.id, fields["role"], fields["groups"].split(","), admin.core.outbox
    )
    advice = f"{how_it_travels(admin)} It works once, within seven days."
    return await show_members(
        admin, ShownOnce(f"Invitation for {fields['email']}", admin.core.public_url + path, advice)
    )


async def withdraw(admin: AdminRequest) -> Response:
    await admin.change(members.withdraw_invitation, admin.site.id, (await admin.fields())["email"])
    return admin.go("/members")


async def join(admin: AdminRequest) -> Response:
    await admin.change(people.add_person, admin.site.id, admin.actor.email, "admin")
    return admin.go("/members")


async def change(admin: AdminRequest) -> Response:
    fields = await admin.fields()
    groups = fields["groups"].split(",") if "groups" in fields else None
    if groups is not None and "seen" in fields:
        await admin.change(members.change_groups, admin.site.id, fields["email"], groups, fields["seen"].split(","))
    else:
        await admin.change(members.change_member, admin.site.id, fields["email"], fields.get("role"), groups)
    has_stepped_down = fields["email"] == admin.actor.email and fields.get("role", "admin") != "admin"
    return redirect("/") if has_stepped_down and not admin.actor.is_org_admin else admin.go("/members")


async def remove(admin: AdminRequest) -> Response:
    email = (await admin.fields())["email"]
    await admin.change(members.remove_member, admin.site.id, email)
    has_left = email == admin.actor.email and not admin.actor.is_org_admin
    return redirect("/") if has_left else admin.go("/members")


async def reset(admin: AdminRequest) -> Response:
    return await show_members(admin, await reset_link(admin))


routes = [
    route("GET", "/sites/{site}/members", show_members),
    *(
        route("POST", f"/sites/{{site}}/members/{action.__name__}", action)
        for action in (invite, withdraw, join, change, remove, reset)
    ),
]
