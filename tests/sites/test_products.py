"""The TypeScript app `triage` against stand-ins for Jira and Confluence, under `serve` and `dev`."""

import base64
import shutil
from contextlib import ExitStack

import pytest

from tests.loopback import service
from tests.people import ADMIN, MEMBER, OUTSIDER, organisation
from tests.servers import APPS, Server, eventually, text_of, toolpane, write_files
from toolpane import agents
from toolpane.calls.call import Call
from toolpane.sites import directory, products
from toolpane.sites.authority import OPERATOR
from toolpane.testing import Client

TRIAGE = APPS / "triage"
ISSUE = (200, {"set-cookie": "session=secret"}, b'{"fields": {"summary": "Door sticks"}}')

pytestmark = pytest.mark.usefixtures("node_on_path")


@pytest.fixture(scope="module")
def hosts():
    with ExitStack() as stack:
        yield {name: stack.enter_context(service(lambda _: ISSUE)) for name in ("jira", "confluence", "other jira")}


@pytest.fixture(scope="module")
def org(node_on_path, hosts, tmp_path_factory):
    with organisation(tmp_path_factory.mktemp("products"), allow_hosts="127.0.0.1") as org:
        org.setup.write(directory.add_product, OPERATOR, org.setup.site_id("acme"), "confluence")
        for site in ("acme", "other"):
            org.setup.install(TRIAGE, site, "jira", expose=True)
        connect(org, "acme", "jira", f"{hosts['jira'].url}/base", "acme-app")
        connect(org, "acme", "confluence", hosts["confluence"].url, "wiki-app")
        connect(org, "other", "jira", hosts["other jira"].url, "other-app")
        yield org


@pytest.fixture(autouse=True)
def seen(hosts):
    """The `Authorization` of each request that each host has had in this test."""
    for host in hosts.values():
        host.requests.clear()
    return lambda: {name: [r.headers["authorization"] for r in h.requests] for name, h in hosts.items() if h.requests}


def connect(org, site, *terms):
    site_id = org.setup.site_id(site)
    org.setup.run(lambda core: core.database.write(products.connect, OPERATOR, core.vault, site_id, *terms))


def client_of(org, email, site="acme", app="triage"):
    return org.server.client(app, org.setup.token(email, site, app))


def save_credential(org, email, url, credential, site="acme"):
    form = {"site": site, "product": "jira", "url": url, "credential": credential}
    return org.browser(email).post("/account/products/set", data=form).status_code


def triage(client, answer):
    ask = client.ask("triage-issue", issue="OPS-1")
    assert answer(f"/asks/{ask['id']}/answer", json={"componentId": "save", "dataModel": {"note": "Oil it"}}).is_success
    assert client.wait(ask)["result"] == "Noted on OPS-1: Oil it"
    assert client.call("list-notes")["structuredContent"] == {"notes": [{"key": "note:OPS-1", "value": "Oil it"}]}


def test_a_visitor_is_not_sent_to_an_account_page(org):
    shop, site_id = "https://shop.example.com", org.setup.site_id("acme")
    admin_id = org.setup.user("studio@example.com", "acme", "admin")

    async def visit(core):
        admin = await agents.caller_in(core.access, site_id, admin_id)
        agent = await agents.save_agent(core, admin, {"name": "Shop", "capabilities": [{"app": "triage"}]})
        key = await agents.set_widget(core, admin, agent.id, agents.Widget((shop,), ("triage/triage-issue",)))
        visitor = await agents.visitor_of(core, await agents.visitor_token(core.vault, key, "shopper"), shop)
        return await core.calls.perform(Call(visitor, "triage", "triage-issue", {"issue": "OPS-1"}))

    [block] = org.setup.run(visit).content
    assert "a visitor cannot use it" in block["text"] and "/account" not in block["text"]


def test_as_user_says_where_to_connect_and_then_acts_as_that_person(org, hosts, seen):
    client = client_of(org, MEMBER)
    assert f"{org.url}/account#products" in text_of(client.call("triage-issue", issue="OPS-1"))
    assert seen() == {}
    assert save_credential(org, MEMBER, f"{hosts['jira'].url}/base", f"{MEMBER}:mine") == 303
    triage(client, org.browser(MEMBER).post)
    assert client_of(org, ADMIN).call("triage-issue", issue="OPS-1")["isError"]
    assert seen() == {"jira": ["Basic " + base64.b64encode(f"{MEMBER}:mine".encode()).decode()]}
    assert hosts["jira"].requests[0].path == "/base/rest/api/3/issue/OPS-1"
    assert client_of(org, OUTSIDER, "other").call("list-notes")["structuredContent"] == {"notes": []}


def test_an_app_in_jira_reaches_neither_confluence_nor_another_sites_jira(org, hosts, seen):
    client, elsewhere = client_of(org, MEMBER), hosts["other jira"]
    assert "not installed in `confluence`" in text_of(client.call("read-product", product="confluence"))
    for path in (elsewhere.url, f"//{elsewhere.host}/", "/../admin"):
        assert "must stay under the base URL" in text_of(client.call("read-product", path=path))
    assert "secret" not in text_of(client.call("read-product"))
    assert seen() == {"jira": ["Bearer acme-app"]}
    client_of(org, OUTSIDER, "other").call("read-product")
    assert seen()["other jira"] == ["Bearer other-app"]


def test_compatibility_opens_only_the_listed_products_that_have_the_app(org, seen, tmp_path):
    folder, manifest = shutil.copytree(TRIAGE, tmp_path / "both"), (TRIAGE / "manifest.yml").read_text()
    manifest = manifest.replace("key: triage\n", "key: both\n")

    def install(text, *names):
        for name in names:
            org.setup.install(write_files(folder, {"manifest.yml": text}), "acme", name, expose=True)

    def read():
        return text_of(client.call("read-product", product="confluence"))

    install(manifest, "jira", "confluence")
    client = client_of(org, MEMBER, app="both")
    assert "`app.compatibility`" in read()
    install(manifest + "app: {compatibility: {jira: {required: true}, confluence: {required: false}}}", "jira")
    eventually(lambda: "Door sticks" in read())
    org.setup.uninstall("both", "acme", "confluence")
    assert "not installed in `confluence`" in read()
    assert seen() == {"confluence": ["Bearer wiki-app"]}


def test_credentials_go_with_their_base_url_their_member_and_their_product(org, hosts, seen):
    old, new, site = hosts["jira"].url, hosts["other jira"].url, org.setup.site("moving")
    org.setup.install(TRIAGE, "moving", "jira", expose=True)
    user_id = org.setup.user(MEMBER, "moving")
    client = client_of(org, MEMBER, "moving")
    assert "An admin can connect it" in text_of(client.call("read-product"))
    connect(org, "moving", "jira", old, "app")
    save_credential(org, MEMBER, old, "mine", "moving")
    moved = toolpane(org.setup.data, "product", "connect", "jira", new, "--site", "moving")
    assert moved.returncode == 0, moved.stderr
    assert all(client.call("read-product", **{"as": each})["isError"] for each in ("user", "app"))
    assert (save_credential(org, MEMBER, old, "mine", "moving"), seen()) == (400, {})

    def kept():
        return org.setup.run(lambda core: core.database.read(core.vault.of(site.id, f"{products.HOLDER}jira").names))

    save_credential(org, MEMBER, new, "mine", "moving")
    connect(org, "moving", "jira", f"{new}/", "app")
    assert kept() == ["app", f"user:{user_id}"]
    org.setup.remove(MEMBER, "moving")
    assert kept() == ["app"]
    org.setup.uninstall("triage", "moving")
    org.setup.write(directory.remove_product, OPERATOR, site.id, "jira")
    assert kept() == []
    events = [each.event for each in org.setup.audit(site_id=site.id)]
    assert (events.count("connect product"), events.count("set own credential")) == (3, 2)


def test_an_admin_connects_and_adds_their_own_credential_in_the_browser(org, hosts, page, axe):
    org.setup.user(ADMIN, org.setup.site("paged").slug, "admin")
    page.context.add_cookies([{"name": "toolpane-session", "value": org.session(ADMIN), "url": org.url}])
    page.goto(f"{org.url}/admin/sites/paged/settings")
    page.get_by_label("Base URL").fill(hosts["jira"].url)
    page.get_by_label("App credential").fill("hidden-token")
    page.get_by_role("button", name="Connect", exact=True).click()
    page.get_by_text("with an app credential").wait_for()
    assert (axe(page), "hidden-token" in page.content()) == ([], False)
    page.goto(f"{org.url}/account")
    page.get_by_label("Credential for default on paged").fill("hidden-token")
    page.get_by_role("button", name="Save: default on paged").click()
    page.get_by_text("Your credential is saved.").wait_for()
    assert (axe(page), "hidden-token" in page.content()) == ([], False)
    page.get_by_role("button", name="Remove: default on paged").click()
    page.get_by_text("Your credential is removed.").wait_for()
    org.browser(ADMIN).post("/admin/sites/paged/products/disconnect", data={"name": "default"})
    assert org.setup.write(directory.list_products, org.setup.site_id("paged")) == [directory.Product("default", [])]


def test_dev_takes_the_product_from_the_environment(hosts, seen, tmp_path):
    with Server(tmp_path, "dev", TRIAGE, product_jira_url=hosts["jira"].url, product_jira_user_credential="me") as dev:
        triage(dev.client("triage"), dev.http.post)
        assert "TOOLPANE_PRODUCT_JIRA_APP_CREDENTIAL" in text_of(dev.client("triage").call("read-product"))
    assert seen() == {"jira": ["Bearer me"]}


def test_a_python_handler_makes_requests_and_sees_no_credential(hosts, seen, tmp_path, monkeypatch):
    source = """
        from toolpane import App

        app = App("reader")

        @app.tool
        async def read(context):
            headers = {"Authorization": "Bearer own"}
            reply = await context.request("jira", "/a?b=1", as_app=True, method="PUT", json=[1], headers=headers)
            return [reply.json()["fields"], dict(reply.request.headers), dict(reply.headers)]
    """
    monkeypatch.setenv("TOOLPANE_PRODUCT_JIRA_URL", hosts["jira"].url)
    monkeypatch.setenv("TOOLPANE_PRODUCT_JIRA_APP_CREDENTIAL", "bearer a:secret")
    with Client(write_files(tmp_path, {"app.py": source})) as client:
        text = client.call("read").text
    assert "Door sticks" in text and "secret" not in text
    [sent] = hosts["jira"].requests
    assert (sent.command, sent.path, sent.body, seen()) == ("PUT", "/a?b=1", b"[1]", {"jira": ["Bearer a:secret"]})
