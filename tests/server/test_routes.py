"""Every route of `serve`, tried by four visitors who should get nothing of the site `acme` from it.

A new route fails here until it has a row in `TABLE`.
"""

import re

import pytest
from sqlalchemy import select

from tests.people import MEMBER, OUTSIDER, PANTRY_ID, ROOT, VIEWER, new_address, organisation
from tests.servers import APPS, BareClient, eventually
from toolpane import agents
from toolpane.accounts import connections, links
from toolpane.apps.model import derived_id
from toolpane.server.serve import server_pages
from toolpane.sites.authority import OPERATOR, site_named
from toolpane.store.tables import users

APP = "office-workspace"

# The status for: an anonymous visitor, another site's admin, a viewer, and another app's token.
OPEN = (200, 200, 200, 200)
ONWARD = (303, 303, 303, 303)
BAD = (400, 400, 400, 400)
ABSENT = (404, 404, 404, 404)
SIGNED_IN = (401, 200, 200, 401)
NOT_THEIRS = (401, 404, 404, 401)
MEMBERS = (401, 404, 400, 401)
NO_COOKIES = (401, 401, 401, 401)
SITE_ADMINS = (401, 404, 403, 401)
ORG_ADMINS = (401, 403, 403, 401)

SITE, ENDPOINT = "/admin/sites/{site}", "/v2/workspaces/slug:{app}/webhooks/{path:path}"
CHAT, WIDGET = "/sites/{site}/chat/", "/widget/{agent}/"


def rows(method, prefix, paths, statuses):
    return {f"{method} {prefix}{path}": statuses for path in paths.split()}


TABLE = {
    "GET /": SIGNED_IN,
    "GET /healthz": OPEN,
    "GET /.well-known/jwks.json": OPEN,
    "GET /metrics": ORG_ADMINS,
    "GET /static": OPEN,
    "GET /login": OPEN,
    "POST /login": (401, 401, 401, 401),
    "POST /logout": ONWARD,
    **rows("GET", "/login/", "sso sso/callback", ABSENT),
    # The link is the credential, and these visitors have only another kind's.
    **rows("GET", "/", "setup/{token} reset/{token}", ABSENT),
    **rows("POST", "/", "setup/{token} reset/{token}", ABSENT),
    "GET /invitation/{token}": OPEN,
    "POST /invitation/{token}": (303, 403, 403, 303),
    "GET /account": SIGNED_IN,
    "GET /tools": SIGNED_IN,
    "POST /account/connections/{id}/revoke": NOT_THEIRS,
    **rows("POST", "/account/products/", "set remove", NOT_THEIRS),
    "GET /account/passkeys/options": SIGNED_IN,
    "POST /account/passkeys/add": (401, 403, 403, 401),
    "POST /account/passkeys/remove": NOT_THEIRS,
    "POST /account/mail": (401, 303, 303, 401),
    **rows("POST", "/account/", "tokens password", (401, 400, 400, 401)),
    **rows("GET", "/.well-known/oauth-", "protected-resource protected-resource/{path:path}", OPEN),
    **rows("GET", "/.well-known/oauth-", "authorization-server authorization-server/{path:path}", OPEN),
    "GET /authorize": (303, 200, 200, 303),
    "POST /authorize": (303, 409, 409, 303),
    **rows("POST", "/", "register token revoke", BAD),
    **rows("GET", "/", "asks asks/changes asks/count standing", SIGNED_IN),
    "POST /standing/{id}/revoke": NOT_THEIRS,
    **rows("GET", "/asks/", "{id} {id}/view {id}/details", NOT_THEIRS),
    **rows("POST", "/asks/{id}/", "answer cancel run-again dismiss", NOT_THEIRS),
    # The forms that these visitors send are not JSON, and name no agent, so a viewer gets no further than 400.
    **rows("GET", "/sites/{site}/", "chat chat/conversations", (401, 404, 200, 401)),
    **rows("GET", CHAT, "tools form", MEMBERS),
    **rows("POST", CHAT, "start connect disconnect conversations/{id}/send conversations/{id}/run", MEMBERS),
    f"GET {CHAT}conversations/{{id}}": NOT_THEIRS,
    **rows("POST", f"{CHAT}conversations/{{id}}/", "stop delete", NOT_THEIRS),
    **rows("POST", f"{CHAT}conversations/{{id}}/", "retry rename", MEMBERS),
    "GET /chat/connect/{app}/{issuer_hash}": NOT_THEIRS,
    # This app has no accounts to connect.
    **rows("GET", "/sites/{site}/connect/", "{app} {app}/{issuer_hash}", NOT_THEIRS),
    **rows("POST", "/sites/{site}/connect/", "{app} {app}/end", NOT_THEIRS),
    "GET /studio": SIGNED_IN,
    **rows("GET", "/studio/{site}/", "new agents/{agent} agents/{agent}/export agents/{agent}/surplus", SITE_ADMINS),
    **rows("POST", "/studio/{site}/", "probe import", SITE_ADMINS),
    **rows("POST", "/studio/{site}/", "save agents/{agent}/widget", MEMBERS),
    **rows("POST", "/studio/{site}/agents/{agent}/", "delete widget/key widget/remove", SITE_ADMINS),
    "GET /widget.js": OPEN,
    "POST /widget/token": (401, 401, 401, 400),
    **rows("GET", WIDGET, "chat chat/tools chat/form chat/conversations chat/conversations/{id}", NO_COOKIES),
    **rows("POST", f"{WIDGET}chat/conversations/{{id}}/", "send run stop retry rename delete", NO_COOKIES),
    **rows("POST", WIDGET, "chat/start asks/{id}/answer asks/{id}/cancel asks/{id}/run-again", NO_COOKIES),
    f"GET {WIDGET}asks/{{id}}/view": NO_COOKIES,
    "GET /admin": (401, 200, 403, 401),
    **rows("GET", "/admin/", "people library audit audit.{format}", ORG_ADMINS),
    **rows("POST", "/admin/", "sites people/org-admin people/reset people/clear-passkeys people/delete", ORG_ADMINS),
    **rows("POST", "/admin/library/", "upload bundled server delete", ORG_ADMINS),
    f"GET {SITE}": SITE_ADMINS,
    **rows(
        "GET", f"{SITE}/", "apps apps/{app} apps/{app}/upgrade apps/{app}/changes members settings audit", SITE_ADMINS
    ),
    **rows("GET", f"{SITE}/", "audit.{format} approvals approvals.{format} approvals/{id}", SITE_ADMINS),
    **rows("POST", f"{SITE}/", "install purge remove image-hosts", SITE_ADMINS),
    **rows("POST", f"{SITE}/products/", "connect disconnect", SITE_ADMINS),
    **rows("POST", f"{SITE}/", "products/add products/remove passkeys", SITE_ADMINS),
    **rows("POST", f"{SITE}/webhooks/", "add test remove", SITE_ADMINS),
    **rows("POST", f"{SITE}/apps/{{app}}/", "exposure approval allow changes uninstall revoke", SITE_ADMINS),
    **rows("POST", f"{SITE}/apps/{{app}}/rules/", "add remove try", SITE_ADMINS),
    **rows("POST", f"{SITE}/apps/{{app}}/", "secrets/set secrets/remove", SITE_ADMINS),
    **rows("POST", f"{SITE}/members/", "invite withdraw join change remove reset", SITE_ADMINS),
    # This endpoint only reads, so a viewer may call it. The other site has the app, and has not exposed it.
    **{
        f"{method} {prefix}{ENDPOINT}": (401, outsider, 200, 401)
        for method in ("GET", "POST", "PUT", "PATCH", "DELETE")
        for prefix, outsider in [("", 403), ("/sites/{site}", 404)]
    },
}
MCP_URLS = [f"/mcp/{APP}", f"/forge/{derived_id(APP)}", f"/v2/workspaces/slug:{APP}/webhooks/mcp"]
COOKIELESS = {"POST /register", "POST /token", "POST /revoke"} | {each for each in TABLE if " /widget/" in each}


class Scene:
    """Real things for each route to name, so that a refusal is never for want of one."""

    def __init__(self, org):
        self.org, setup = org, org.setup
        setup.install(APPS / APP, "other")
        setup.expose(APP, "acme", "/jobs/:id")
        member = org.server.client(APP, setup.token(MEMBER, "acme", APP))
        endpoint = f"/v2/workspaces/slug:{APP}/webhooks/jobs/1"
        eventually(lambda: org.http.get(endpoint, headers=bearer(member.token)).is_success)
        self.ask, self.connection = member.ask("order"), setup.write(connections.list_connections)[0]
        self.invitation = setup.write(links.invitation, OPERATOR, MEMBER, setup.site_id("other"), "admin", [])
        self.authorize, self.other_token = org.register().path(), setup.token(MEMBER, "acme", "pantry")
        self.agent, self.conversation = setup.run(self._start_chat)
        self.sessions = {email: org.session(email) for email in (OUTSIDER, VIEWER, ROOT)}

    async def _start_chat(self, core):
        user_id = await core.database.read(lambda c: c.scalar(select(users.c.id).filter_by(email=MEMBER)))
        caller = await agents.caller_in(core.access, (await core.database.read(site_named, "acme")).id, user_id)
        agent = await agents.save_agent(core, caller, {"name": "Desk"})
        return agent.id, (await agents.create_conversation(core, caller, agent.id)).id

    def cookie(self, email, route=""):
        session = self.org.session(email) if route == "POST /logout" else self.sessions[email]
        return {"cookie": f"toolpane-session={session}"}

    def send(self, route, headers):
        method, pattern = route.split()
        names = {"site": "acme", "app": APP, "token": self.invitation.rpartition("/")[2]}
        names["id"] = self.ask["id"] if "/asks" in pattern else self.connection.id
        names |= {"agent": self.agent, "issuer_hash": "0", "format": "csv"} | (
            {"id": self.conversation} if "/chat/" in pattern else {}
        )
        names["path"] = "mcp/pantry" if "well-known" in pattern else "jobs/1"
        path = {"/static": "/static/icon.svg", "/authorize": self.authorize}.get(pattern) or self._fill(pattern, names)
        email = new_address() if pattern == "/login" else MEMBER
        form = {"email": email, "name": "new", "app": APP, "role": "admin", "on": "1", "decision": "allow"}
        return self.org.http.request(method, path, data=None if method == "GET" else form, headers=headers)

    def call(self, path, token, tool, arguments):
        reply = BareClient(self.org.http, path, token, {}).send("tools/call", name=tool, arguments=arguments)
        if reply.status_code == 401:
            return 401
        return "refused" if "error" in reply.json() or reply.json()["result"].get("isError") else "ok"

    def _fill(self, pattern, names):
        return re.sub(r"\{(\w+)[^}]*}", lambda found: names[found[1]], pattern)


def bearer(token):
    return {"authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    with organisation(tmp_path_factory.mktemp("routes")) as org:
        yield Scene(org)


def test_every_route_has_a_row():
    routes = server_pages(None).routes
    served = {f"{method} {route.path}" for route in routes for method in getattr(route, "methods", ["GET"])}
    assert {each for each in served if not each.startswith(("HEAD", "OPTIONS"))} == set(TABLE)


@pytest.mark.parametrize("route", TABLE)
def test_route(scene, route):
    visitors = [{}, scene.cookie(OUTSIDER, route), scene.cookie(VIEWER, route), bearer(scene.other_token)]
    replies = [scene.send(route, headers) for headers in visitors]
    assert tuple(reply.status_code for reply in replies) == TABLE[route]
    for reply in replies:
        assert scene.ask["id"] not in reply.text
        # An invitation names its invitee, and this endpoint echoes the form.
        assert MEMBER not in reply.text or "/invitation" in route or ENDPOINT in route
        if reply.headers.get("content-type", "").startswith("text/html"):
            assert "frame-ancestors 'none'" in reply.headers["content-security-policy"]


@pytest.mark.parametrize("route", [each for each in TABLE if not each.startswith("GET") and each not in COOKIELESS])
def test_no_other_site_can_make_an_org_admins_browser_act(scene, route):
    reply = scene.send(route, scene.cookie(ROOT) | {"sec-fetch-site": "cross-site"})
    assert (reply.status_code, "another site" in reply.text) == (403, True)


@pytest.mark.parametrize("path", MCP_URLS)
def test_mcp_url(scene, path):
    token, reading = scene.org.setup.token, {"id": scene.ask["id"], "seconds": 0}
    tokens = [None, token(OUTSIDER, "other", APP), token(VIEWER, "acme", APP), scene.other_token]
    outcomes = [scene.call(path, each, "wait_for_answer", reading) for each in [*tokens, token(MEMBER, "acme", APP)]]
    assert outcomes == [401, "refused", "refused", 401, "ok"]
    assert scene.call(path, tokens[1], "order", {}) == "refused"


@pytest.mark.parametrize("path", ["/mcp/pantry", f"/forge/{PANTRY_ID}"])
def test_a_viewers_token_only_reads(scene, path):
    token = scene.org.setup.token(VIEWER, "acme", "pantry")
    assert scene.call(path, token, "count-jars", {"food": "plums"}) == "ok"
    assert scene.call(path, token, "set-jars", {"food": "plums", "jars": 1}) == "refused"
