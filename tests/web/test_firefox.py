"""The main paths in Firefox. All other browser tests run in Chromium."""

import pytest
from selenium.webdriver import Keys

from tests.agents.model import call
from tests.firefox import firefox
from tests.loopback import service
from tests.people import MEMBER
from tests.servers import APPS, eventually
from tests.sites.setup import PASSWORD
from tests.web.chatting import chat_server
from tests.web.test_forms import DIGITS, PLACED
from tests.web.test_widget import shop
from toolpane import agents


@pytest.fixture(scope="module")
def _window():
    with firefox() as window:
        yield window


@pytest.fixture(scope="module")
def site(tmp_path_factory, _window):
    with chat_server(tmp_path_factory.mktemp("firefox"), APPS / "depot") as site:
        site.shop = site.agent("Shop", {"app": "depot"}, {"app": "office"}, {"app": "surfaces"})
        yield site


@pytest.fixture
def window(_window, site):
    site.model.reset()
    yield _window
    _window.driver.delete_all_cookies()


def sign_in(window, url, email):
    window.driver.get(url)
    window.fill("Email", email)
    window.fill("Password", PASSWORD, Keys.ENTER)


def test_a_member_signs_in_chats_fills_in_a_form_and_reads_a_table(window, site):
    rows = [{"part": f"Part {number}", "count": number} for number in range(1, 26)]
    site.model.script(call("order"), call("show_table", data=rows), "It is **done**.")
    sign_in(window, f"{site.url}/?agent={site.shop}", site.newcomer(password=PASSWORD))
    window.fill("Message", "Order a latch", Keys.ENTER)
    assert window.field("Id").get_property("value") == "9007199254740993"
    window.fill("Total", DIGITS)
    window.fill("Code", "abc", Keys.ENTER)
    window.shows("This is not in the right format.")
    window.fill("Code", "abab")
    window.fill("Part", "Latch")
    window.field("Mon").click()
    window.press("Order")
    window.shows(PLACED)
    window.find("strong", "done")

    window.press("Next")
    window.find("td", "Part 11")
    for _ in range(2):
        window.press("Count")
    assert window.find("tbody tr:first-child td:first-child").text == "Part 25"
    window.fill("Filter", "part 7")
    window.find("tbody tr:only-child", "Part 7")


def test_an_approver_signs_in_and_approves_with_a_comment_that_outlives_a_reload(window, site, tmp_path):
    site.setup.expose("office", "acme", "pay")
    approver = site.newcomer(groups=["finance"], password=PASSWORD)
    client = site.server.client("office", site.setup.token(MEMBER, "acme", "office"))
    eventually(lambda: client.send("tools/list").is_success and "pay" in client.tools())
    ask = client.ask("pay", ledger=str(tmp_path / "ledger"), amount=12.5)
    sign_in(window, ask["url"], approver)
    window.fill("Comment", "Checked")
    window.driver.refresh()
    window.press("Approve")
    window.find(".badge", "Approved")
    outcome = client.wait(ask)
    assert (outcome["result"], outcome["dataModel"]) == ("Paid 12.5.", {"comment": "Checked"})


def test_a_visitor_confirms_a_call_in_the_widget(window, site):
    site.model.script(call("count"), "You are counted.")
    with service(lambda request: shop(site, request)) as host:
        origin = host.url.replace("127.0.0.1", "localhost")
        site.key = site.as_admin(agents.set_widget, site.shop, agents.Widget((origin,), ("office/count",)))
        window.driver.get(origin)
        window.fill("Message", "Count me in", Keys.ENTER)
        window.shows("Run count?")
        window.driver.refresh()
        window.press("Approve")
        window.shows("You are counted.")
    assert site.last_answer().actor == "visitor shopper"
