"""`<toolpane-chat>` on a page of another origin, whose back end gets the visitor's token."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.agents.model import call
from tests.loopback import service
from tests.servers import APPS, eventually
from tests.web.chatting import Chat, chat_server, flaws, token_for
from tests.web.test_forms import PLACED, order_with_mistakes
from toolpane import agents
from toolpane.accounts import passkeys
from toolpane.server.serve import server_pages
from toolpane.sites.authority import OPERATOR

PAGE = """<!doctype html><html lang="en"><title>Shop</title><meta name="viewport" content="width=device-width">
<style>button, p { color: red } body { font: 30px serif; text-align: center; background: Canvas }</style>
<main><h1>Help</h1><script async src="%s/widget.js"></script>
<toolpane-chat agent="%s" token-url="/chat-token"></toolpane-chat></main>"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with (
        chat_server(tmp_path_factory.mktemp("widget"), APPS / "depot") as site,
        service(lambda request: shop(site, request)) as host,
    ):
        # Another site as well as another origin, so that its cookies would be third-party ones.
        site.host, site.origin = host, host.url.replace("127.0.0.1", "localhost")
        site.shop = site.agent("Shop", {"app": "surfaces"}, {"app": "office"}, starters=["Count me in"])
        site.tools = ("office/count", "office/pay", "surfaces/show_card")
        site.key = site.as_admin(agents.set_widget, site.shop, agents.Widget((site.origin,), site.tools))
        yield site


def shop(site, request):
    if request.path == "/chat-token":
        return 200, {}, json.dumps({"token": token_for(site, "shopper")}).encode()
    return 200, {"content-type": "text/html"}, (PAGE % (site.url, site.shop)).encode()


class Visitor:
    def __init__(self, site, name):
        self.site, self.headers = site, {"authorization": f"Bearer {token_for(site, name)}", "origin": site.origin}

    def send(self, path, body=None):
        url = f"/widget/{self.site.shop}{path}"
        return self.site.http.request("GET" if body is None else "POST", url, headers=self.headers, json=body)

    def start(self):
        return "/chat/conversations/" + self.send("/chat/start", {"agent": self.site.shop}).json()["id"]

    def run(self, conversation, tool, **values):
        return self.send(f"{conversation}/run", {"agent": self.site.shop, "tool": tool, "values": values})

    def ask_in(self, conversation):
        return "/asks/" + eventually(lambda: self.send(conversation).json()["entries"][-1]["ask"])["id"]


def test_a_visitor_sees_a_form_s_errors_in_place(site, page, monkeypatch):
    clerk = site.agent("Clerk", {"app": "depot"})
    monkeypatch.setattr(site, "shop", clerk)
    monkeypatch.setattr(
        site, "key", site.as_admin(agents.set_widget, clerk, agents.Widget((site.origin,), ("depot/order",)))
    )
    page.goto(site.origin)
    chat = Chat(page)
    site.model.script(call("order"), "Done.")
    chat.say("Order")
    order_with_mistakes(chat.log)
    chat.shows(PLACED)
    chat.ends_with("Done.")


def test_a_visitor_chats_and_confirms_with_no_cookie(site, page, axe):
    sent = []
    page.on("request", lambda request: "/widget/" in request.url and sent.append(request))
    site.open(page, "/healthz")
    page.goto(site.origin)
    chat = Chat(page)
    site.model.script(call("count"), "You are counted.", "Still here.")
    chat.button("Count me in").click()
    chat.shows("Run count?")
    page.reload()
    chat.button("Approve").click()
    chat.ends_with("You are counted.")
    assert sorted(site.model.tools) == ["count", "pay", "show_card"]
    assert site.last_answer().actor == "visitor shopper"
    assert "cookie" not in next(each for each in sent if each.url.endswith("/answer")).all_headers()
    assert flaws(page, axe) == []

    # A new key ends the token as its expiry would, and the widget gets another unasked.
    site.key = site.as_admin(agents.new_widget_key, site.shop)
    chat.say("Hello?")
    chat.ends_with("Still here.")


def test_approve_with_no_token_and_with_a_lost_reply(site, page):
    page.goto(site.origin)
    chat = Chat(page)
    page.locator("toolpane-chat").evaluate("widget => widget.setAttribute('sign-in-url', '/in')")
    site.model.script(call("count"), "Counted.")
    chat.say("Count")
    chat.shows("Run count?")
    page.route("**/chat-token", lambda route: route.fulfill(status=401))
    site.key = site.as_admin(agents.new_widget_key, site.shop)
    chat.button("Approve").click()
    chat.shows("Your session has ended. Your “Approve” did not count.")
    expect(link := page.get_by_role("link", name="Sign in")).to_have_attribute("href", "/in")

    page.unroute("**/chat-token")
    expect(link).to_be_hidden()
    expect(chat.log.get_by_role("alert")).to_have_text("Your “Approve” did not arrive. Try again.")
    page.route("**/answer", lambda route: (route.fetch(), route.abort()), times=1)
    chat.button("Approve").click()
    chat.ends_with("Counted.")
    expect(chat.log.get_by_role("alert")).to_have_count(0)


def test_a_visitor_cannot_approve_where_the_site_requires_passkeys(site):
    def require(is_on):
        party = passkeys.RelyingParty("http://localhost", "key")
        site.setup.write(passkeys.set_required, OPERATOR, site.id, party, is_on)

    visitor = Visitor(site, "keyless")
    site.model.script(call("count"), "Not counted.")
    visitor.send(f"{(conversation := visitor.start())}/send", {"text": "Count me in"})
    require(True)
    reply = visitor.send(f"{visitor.ask_in(conversation)}/answer", {"componentId": "approve"})
    require(False)
    assert reply.status_code == 403 and "needs a passkey" in reply.text


def test_a_page_of_an_unlisted_origin_gets_nothing(site, page):
    page.goto(site.host.url)
    expect(page.get_by_role("alert")).to_contain_text("Cannot reach the server")
    expect(page.get_by_label("Message")).to_be_disabled()
    expect(page.get_by_label("Message")).not_to_have_attribute("placeholder", re.compile("No model"))
    visitor = Visitor(site, "one")
    assert visitor.send("/chat").headers["access-control-allow-origin"] == site.origin
    visitor.headers["origin"] = site.host.url
    reply = visitor.send("/chat")
    assert (reply.status_code, "access-control-allow-origin" in reply.headers) == (403, False)


def test_a_visitor_reaches_only_their_own(site, tmp_path):
    one, other = Visitor(site, "one"), Visitor(site, "other")
    conversation, approve = one.start(), {"componentId": "approve"}
    site.model.reset()
    site.model.script(call("count"))
    one.send(f"{conversation}/send", {"text": "Count"})
    ask = one.ask_in(conversation)
    tries = [(conversation, None), (f"{conversation}/stop", {}), (f"{ask}/view", None), (f"{ask}/answer", approve)]
    assert [other.send(*each).status_code for each in tries] == [404] * 4
    assert other.send("/chat/conversations").json()["conversations"] == []
    assert other.send("/chat/start", {"agent": site.agent("Internal")}).status_code == 404
    assert other.run(theirs := other.start(), "office/echo", value="1").status_code == 404
    assert other.run(theirs, "office/pay", ledger=str(tmp_path / "ledger"), amount=1).is_success
    assert other.send(f"{other.ask_in(theirs)}/answer", approve).status_code == 403
    assert not (tmp_path / "ledger").exists()


def test_a_visitor_token_opens_nothing_else(site):
    headers = {"authorization": Visitor(site, "one").headers["authorization"]}
    names = {"site": "acme", "agent": site.shop, "app": "office"}
    for route in server_pages(None).routes:
        path = re.sub(r"\{(\w+)[^}]*}", lambda found: names.get(found[1], "x"), route.path)
        for method in getattr(route, "methods", set()) & {"GET", "POST"}:
            if not path.startswith(("/widget", "/login")):
                replies = [site.http.request(method, path, headers=each) for each in (headers, {})]
                assert replies[0].status_code in (replies[1].status_code, 401), path
    assert site.http.post("/widget/token", headers=headers, json={"visitor": "other"}).status_code == 401
    assert site.server.client("office", token_for(site, "one")).send("tools/list").status_code == 401
