"""A person's own page: their connections, personal tokens, passkeys, mail and password."""

import time
from typing import Any

from sqlalchemy import Connection
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane.access.available import AvailableApp, AvailableSite, available_apps, available_sites
from toolpane.accounts import connections, passkeys, passwords, sessions
from toolpane.errors import Refused
from toolpane.notify import mail
from toolpane.sites import products
from toolpane.sites.authority import Actor
from toolpane.store import audit
from toolpane.web.inputs import form_fields
from toolpane.web.listings import listing
from toolpane.web.login import WrongPassword, check_password, still_has
from toolpane.web.pages import core_of, json_reply, page, redirect
from toolpane.web.sessions import SESSION, admit, signed_in
from toolpane.web.submissions import once

_LIFETIMES = {"30 days": 30, "90 days": 90, "1 year": 365, "Never": None}
_NOTICES = {
    "revoked": "The connection is revoked.",
    "credential": "Your credential is saved.",
    "forgotten": "Your credential is removed.",
    "passkey": "Your passkey is added.",
    "no-passkey": "The passkey is removed. You can delete it from its device too.",
    "mail": "Your choice of mail is saved.",
    "password": "Your password is changed. Other browsers are signed out.",
}


async def show(request: Request) -> Response:
    return await _page(request, await signed_in(request), notice=_NOTICES.get(request.query_params.get("done", "")))


async def revoke(request: Request) -> Response:
    person = await signed_in(request)
    try:
        await core_of(request).database.write(connections.revoke, person, request.path_params["id"])
    except Refused as refusal:
        return await _page(request, person, refusal.status, problem=str(refusal))
    return redirect("/account?done=revoked")


async def make_token(request: Request) -> Response:
    core, person, form = core_of(request), await signed_in(request), await form_fields(request)
    whose = core.database, core.access, person.id
    offers: list[AvailableSite | AvailableApp] = [*await available_sites(*whose), *await available_apps(*whose)]
    try:
        offer = next((each for each in offers if each.key == form["offer"]), None)
        if not offer or form["expires"] not in _LIFETIMES:
            raise Refused("Choose an app and an expiry from the lists. The app may have changed meanwhile.")
        app = offer.installation.app if isinstance(offer, AvailableApp) else None
        terms = offer.site.id, person.id, app, form["name"], _LIFETIMES[form["expires"]]
        token = await core.database.write(connections.personal_token, person, *terms)
    except Refused as refusal:
        return await _page(request, person, refusal.status, problem=str(refusal))
    return await _page(request, person, made=offer, made_for=app, token=token)


async def set_credential(request: Request) -> Response:
    core, person, form = core_of(request), await signed_in(request), await form_fields(request)
    terms = form["site"], form["product"], form["url"], form["credential"]
    try:
        await core.database.write(products.set_own_credential, person, core.vault, *terms)
    except Refused as refusal:
        return await _page(request, person, refusal.status, problem=str(refusal))
    return redirect("/account?done=credential")


async def remove_credential(request: Request) -> Response:
    core, person, form = core_of(request), await signed_in(request), await form_fields(request)
    try:
        await core.database.write(products.remove_own_credential, person, core.vault, form["site"], form["product"])
    except Refused as refusal:
        return await _page(request, person, refusal.status, problem=str(refusal))
    return redirect("/account?done=forgotten")


async def passkey_options(request: Request) -> Response:
    core, person = core_of(request), await signed_in(request)
    held = await core.database.read(passkeys.require_room, person, SESSION.get(request))
    return json_reply(core.relying_party.creation_options(person, held))


async def add_passkey(request: Request) -> Response:
    core, person, form = core_of(request), await signed_in(request), await form_fields(request)
    try:
        passkey = core.relying_party.created(person, form["device"], form["credential"])
        await core.database.write(passkeys.add, person, SESSION.get(request), passkey)
    except Refused as refusal:
        return await _page(request, person, refusal.status, problem=str(refusal))
    return redirect("/account?done=passkey")


async def remove_passkey(request: Request) -> Response:
    person, form = await signed_in(request), await form_fields(request)
    try:
        await core_of(request).database.write(passkeys.remove, person, form["id"])
    except Refused as refusal:
        return await _page(request, person, refusal.status, problem=str(refusal))
    return redirect("/account?done=no-passkey")


async def set_mail(request: Request) -> Response:
    person, form = await signed_in(request), await form_fields(request)
    await core_of(request).database.write(mail.set_wants_mail, person.id, bool(form["on"]))
    return redirect("/account?done=mail")


async def change_password(request: Request) -> Response:
    person, form = await signed_in(request), await form_fields(request)
    try:
        checked = await check_password(request, person.email, form["current"])
        password_hash = await passwords.off_the_loop(passwords.hash_password, form["password"])
        session = await core_of(request).database.write(_change, person, checked, password_hash)
    except WrongPassword:
        return await _page(request, person, 400, problem="The current password is wrong, so nothing was changed.")
    except Refused as refusal:
        return await _page(request, person, refusal.status, problem=str(refusal))
    return await admit(request, session, "/account?done=password")


def _change(connection: Connection, person: Actor, checked: str, password_hash: str) -> str:
    passwords.set_password(connection, still_has(connection, person.email, checked), password_hash)
    audit.append(connection, audit.Record(time.time(), None, person.email, person.door, "change password"))
    return sessions.start(connection, person.id, "new password")


async def _page(request: Request, person: Actor, status: int = 200, **outcome: Any) -> Response:
    core = core_of(request)
    offers = await available_apps(core.database, core.access, person.id)
    values = {
        "reload_at": "/account" if any(outcome.values()) else None,
        "scopes": {(each.site.id, each.installation.app.name): each.installation.app.scopes for each in offers},
        "person": person,
        "connections": await listing(
            request, "connections", connections.KEY, connections.list_connections, user_id=person.id
        ),
        "offers": offers,
        "sites": await available_sites(core.database, core.access, person.id),
        "products": await core.database.scan(products.connected_for, person.id),
        "passkeys": await core.database.read(passkeys.held_by, person.id),
        "passkey_fault": core.relying_party.fault,
        "has_mail": core.outbox.has_mail,
        "wants_mail": await core.database.read(mail.wants_mail, person.id),
        "lifetimes": _LIFETIMES,
        "has_password": bool((await core.database.read(passwords.password_of, person.email))[1]),
    }
    return page(request, "account.html", status, **values | dict.fromkeys(["notice", "problem", "token"]) | outcome)


routes = [
    Route("/account", show),
    Route("/account/connections/{id}/revoke", once(revoke), methods=["POST"]),
    Route("/account/tokens", once(make_token), methods=["POST"]),
    Route("/account/products/set", once(set_credential), methods=["POST"]),
    Route("/account/products/remove", once(remove_credential), methods=["POST"]),
    Route("/account/passkeys/options", passkey_options),
    Route("/account/passkeys/add", once(add_passkey), methods=["POST"]),
    Route("/account/passkeys/remove", once(remove_passkey), methods=["POST"]),
    Route("/account/mail", once(set_mail), methods=["POST"]),
    Route("/account/password", once(change_password), methods=["POST"]),
]
