"""An ask's page. Answers given here, in the chat or in the widget are the only verified ones."""

from collections.abc import Awaitable, Callable
from typing import Any

from markupsafe import Markup
from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane.asks import inbox
from toolpane.asks.details import details_of
from toolpane.asks.lifecycle import has_counted
from toolpane.asks.views import View, next_view, shown_to, view_of
from toolpane.people import User
from toolpane.store.asks import Ask
from toolpane.web.inputs import json_body
from toolpane.web.pages import core_of, json_reply, page, templates
from toolpane.web.sessions import signed_in

Handler = Callable[[Request, str], Awaitable[View]]


class Pressed(Struct, rename="camel"):
    component_id: str
    data_model: dict[str, Any] | None = None
    stage: int | None = None


class Shown(Struct):
    """A request, as its page and the inbox show it."""

    title: str
    # All that stands around its surface.
    html: str
    view: View


async def show(request: Request) -> Response:
    ask, user = await _find(request, (await signed_in(request)).id)
    shown = await _shown(request, ask, user)
    return page(request, "ask.html", title=shown.title, request_html=Markup(shown.html), data=shown.view)


async def details(request: Request) -> Response:
    return json_reply(await _shown(request, *await _find(request, (await signed_in(request)).id)))


async def dismiss(request: Request) -> Response:
    ask, user = await _find(request, (await signed_in(request)).id)
    await core_of(request).database.write(inbox.dismiss, ask.id, user)
    return json_reply({})


async def _shown(request: Request, ask: Ask, user: User) -> Shown:
    core = core_of(request)
    member = None if core.access.author else await core.access.member(ask.site_id, user.id)
    view, ask = await view_of(core.asks, ask, user), shown_to(core.access, ask, user)
    around = {"ask": ask, "details": await details_of(core.access, ask, user), "site": member and member[1]}
    html = templates.get_template("request.html").render(around)
    return Shown(ask.title, html, view)


async def view(request: Request, user_id: str) -> View:
    return await next_view(core_of(request).asks, *await _find(request, user_id), request.query_params.get("seen"))


async def answer(request: Request, user_id: str) -> View:
    await core_of(request).database.hear_others()  # someone just taken out of a group cannot answer for it
    ask, user = await _find(request, user_id)
    pressed = await json_body(request, Pressed)
    button, values, stage = pressed.component_id, pressed.data_model, pressed.stage
    ask = await core_of(request).asks.answer(
        ask, user, button, values, verified=True, stage=stage, assertion=_assertion(request)
    )
    reply = await _new_view(request, ask, user)
    reply.counted = has_counted(ask, user, button, values, stage)
    return reply


async def cancel(request: Request, user_id: str) -> View:
    ask, user = await _find(request, user_id)
    return await _new_view(request, await core_of(request).asks.cancel(ask, user, "page"), user)


async def run_again(request: Request, user_id: str) -> View:
    await core_of(request).database.hear_others()
    ask, user = await _find(request, user_id)
    asks = core_of(request).asks
    if asks.follow_ups.may_run_again(ask, user):
        await asks.passkeys.require(ask, user, "run again", _assertion(request))
    return await _new_view(request, await asks.follow_ups.run_again(ask, user), user)


def _assertion(request: Request) -> str | None:
    return request.headers.get("toolpane-passkey")


async def _find(request: Request, user_id: str) -> tuple[Ask, User]:
    ask, user = await core_of(request).asks.find(request.path_params["id"], user_id)
    return await core_of(request).asks.catch_up(ask), user


async def _new_view(request: Request, ask: Ask, user: User) -> View:
    return await view_of(core_of(request).asks, ask, user, with_surface=False)


def _route(method: str, path: str, handler: Handler) -> Route:
    async def endpoint(request: Request) -> Response:
        return json_reply(await handler(request, (await signed_in(request)).id))

    return Route(path, endpoint, methods=[method], name=handler.__name__)


# The widget has these too, for its visitors.
HANDLERS: list[tuple[str, str, Handler]] = [
    ("GET", "/asks/{id}/view", view),
    ("POST", "/asks/{id}/answer", answer),
    ("POST", "/asks/{id}/cancel", cancel),
    ("POST", "/asks/{id}/run-again", run_again),
]

routes = [
    Route("/asks/{id}", show),
    Route("/asks/{id}/details", details),
    Route("/asks/{id}/dismiss", dismiss, methods=["POST"]),
    *(_route(*each) for each in HANDLERS),
]
