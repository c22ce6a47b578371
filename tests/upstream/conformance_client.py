"""Toolpane's MCP client, as the conformance suite's client scenarios drive one. It takes the server's URL."""

import asyncio
import json
import os
import sys

from mcp.client.oauth import InMemoryOAuthStore
from msgspec.structs import replace

from toolpane.apps.upstream import OAuthClient, Server
from toolpane.egress import Egress
from toolpane.upstream.accounts import Account
from toolpane.upstream.connection import Listener
from toolpane.upstream.forms import SUBMIT, data_model_of, response_to
from toolpane.upstream.http import HttpConnection
from toolpane.upstream.model import NeedsConnection, Relayed
from toolpane.upstream.relay import Relay
from toolpane.upstream.sessions import Route, Sessions

CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
CALLBACK = "http://127.0.0.1:3000/back/{issuer_hash}"


def answer_to(question):
    """As a person who leaves every default."""
    return response_to(question, SUBMIT, data_model_of(question, {}))


async def use(session):
    await session.list_tools(insist=True)
    calls = CONTEXT.get("toolCalls") or [{"name": name, "arguments": {"a": 2, "b": 3}} for name in session.tools]
    for params in () if "no-deref" in os.environ["MCP_CONFORMANCE_SCENARIO"] else calls:
        relay = Relay(session, Listener("user"), None, None, session.tools.get(params["name"]))
        if "elicitation" in params["name"] and not session.connection.version.startswith("2026"):
            exchange = session.connection.begin("tools/call", params, relay.listener)
            exchange.answer(question := await exchange.next(), answer_to(question.params))
            await exchange.next()
            continue
        result = await relay.request("tools/call", params)
        while not isinstance(result, Relayed):
            answer = {"state": result["__surface"]["state"], "action": {"name": SUBMIT}, "dataModel": {}}
            result = await relay.resume(answer)


async def main(url):
    egress, store, server = Egress(None), InMemoryOAuthStore(), Server(label="It", url=url, has_accounts=True)
    account = Account(server, "user", store, egress, CALLBACK, "")
    if "client_id" in CONTEXT:
        issuer = (await account.auth.discover()).authorization_server.issuer
        server = replace(server, client=OAuthClient(str(issuer), CONTEXT["client_id"], CONTEXT["client_secret"]))
        account = Account(server, "user", store, egress, CALLBACK, "")

    async def connect(route):
        return HttpConnection(server, egress, account)

    sessions = Sessions(1, connect, *[lambda *_: None] * 3)
    try:
        for _ in range(3):
            try:
                return await use(sessions.get(Route("site", "app", "user", server)))
            except NeedsConnection as needed:
                started = await account.auth.start_authorization(needed.challenge, session_id="browser")
                back = (await egress.fetch("GET", started.url)).headers["location"]
                await account.oauth.finish_authorization(back, user_id="user", session_id="browser")
    finally:
        await sessions.close()
        await egress.close()


asyncio.run(main(sys.argv[-1]))
