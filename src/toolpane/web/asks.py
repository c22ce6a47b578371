"""An ask's page. Answers given here are the only verified ones."""

from typing import Any

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane.apps.context import User
from toolpane.calls import answers, follow_ups
from toolpane.calls.asks import find_ask
from toolpane.calls.views import next_view, view_of
from toolpane.calls.waiting import catch_up
from toolpane.store.asks import Ask
from toolpane.web.pages import core_of, json_body, json_reply, page
from toolpane.web.visitors import signed_in


class Pressed(Struct, rename="camel"):
    component_id: str
    data_model: dict[str, Any] | None = None


async def show(request: Request) -> Response:
    core = core_of(request)
    ask, user = await _find(request)
    installation = await core.access.installation(ask.site_id, ask.app)
    member = await core.access.member(ask.site_id, user.id)
    title = installation.app.title if installation else ask.app
    view = await view_of(core, ask, user)
    return page(request, "ask.html", ask=ask, app_title=title, site=member and member[1], data=view)


async def view(request: Request) -> Response:
    return json_reply(await next_view(core_of(request), *await _find(request), request.query_params.get("seen")))


async def answer(request: Request) -> Response:
    await core_of(request).database.hear_others()  # someone just taken out of a group cannot answer for it
    ask, user = await _find(request)
    pressed = await json_body(request, Pressed)
    ask = await answers.answer(core_of(request), ask, user, pressed.component_id, pressed.data_model, verified=True)
    return await _standing(request, ask, user)


async def cancel(request: Request) -> Response:
    ask, user = await _find(request)
    return await _standing(request, await answers.cancel(core_of(request), ask, user, "page"), user)


async def run_again(request: Request) -> Response:
    ask, user = await _find(request)
    return await _standing(request, await follow_ups.run_again(core_of(request), ask, user), user)


async def _find(request: Request) -> tuple[Ask, User]:
    ask, user = await find_ask(core_of(request), request.path_params["id"], (await signed_in(request)).id)
    return await catch_up(core_of(request), ask), user


async def _standing(request: Request, ask: Ask, user: User) -> Response:
    return json_reply(await view_of(core_of(request), ask, user, with_surface=False))


routes = [
    Route("/asks/{id}", show),
    Route("/asks/{id}/view", view),
    Route("/asks/{id}/answer", answer, methods=["POST"]),
    Route("/asks/{id}/cancel", cancel, methods=["POST"]),
    Route("/asks/{id}/run-again", run_again, methods=["POST"]),
]
