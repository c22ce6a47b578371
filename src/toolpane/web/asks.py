"""An ask's page. Answers given here, in the chat or in the widget are the only verified ones."""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane.asks.lifecycle import has_counted
from toolpane.asks.views import View, next_view, shown_to, view_of
from toolpane.people import User
from toolpane.store.asks import Ask
from toolpane.web.inputs import json_body
from toolpane.web.pages import core_of, json_reply, page
from toolpane.web.sessions import signed_in

Handler = Callable[[Request, str], Awaitable[View]]


class Pressed(Struct, rename="camel"):
    component_id: str
    data_model: dict[str, Any] | None = None
    stage: int | None = None


async def show(request: Request) -> Response:
    core = core_of(request)
    ask, user = await _find(request, (await signed_in(request)).id)
    installation = await core.access.installation(ask.site_id, ask.app)
    member = await core.access.member(ask.site_id, user.id)
    title = installation.app.title if installation else ask.app
    view = await view_of(core.asks, ask, user)
    return page(
        request, "ask.html", ask=shown_to(core.access, ask, user), app_title=title, site=member and member[1], data=view
    )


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

routes = [Route("/asks/{id}", show), *(_route(*each) for each in HANDLERS)]
