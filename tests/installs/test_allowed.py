"""Limits to groups, through each door."""

import json
import secrets
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.people import organisation
from tests.servers import APPS, eventually, text_of, toolpane, write_files
from tests.sites.ledger import beacon, ledger
from toolpane import agents
from toolpane.calls.call import ChatCall
from toolpane.errors import Refused
from toolpane.installs import allowed, installations
from toolpane.sites.authority import OPERATOR

PAYROLL = {
    "index.yml": """
        slug: payroll
        config:
          value:
            mcpTools:
              - {name: pay, description: Pay., inputSchema: {type: object}}
              - {name: shortcut, description: Call pay., inputSchema: {type: object}}
              - {name: announce, description: Emit., inputSchema: {type: object}}
    """,
    "automations/pay.yml": "when: {events: [payday]}\ndo: []\noutput: Paid.",
    "automations/shortcut.yml": "do: [{pay: {output: said}}]\noutput: '{{said}}'",
    "automations/announce.yml": "do: [{emit: {event: payday}}]\noutput: Told.",
}


@pytest.fixture(scope="module")
def org(tmp_path_factory):
    with organisation(tmp_path_factory.mktemp("allowed")) as org:
        yield org


@pytest.fixture
def site(org):
    """A new site, with a member who is in `finance` and an admin who is not."""
    org.setup.site(slug := secrets.token_hex(6))
    inside, outside = org.newcomer(slug, groups=["finance", "staff"]), org.newcomer(slug, "admin", groups=["staff"])

    def client(email, app=None):
        return org.server.client(app, org.setup.token(email, slug, app))

    def limits(app):
        return org.setup.write(allowed.read_allowed, org.setup.site_id(slug), app)

    return SimpleNamespace(slug=slug, inside=inside, outside=outside, client=client, limits=limits)


def test_the_commands_limit_listings_and_calls_at_both_urls(org, site, tmp_path):
    def run(*arguments):
        return toolpane(org.setup.data, *arguments, "--site", site.slug)

    org.setup.install(ledger(tmp_path), site.slug, expose=True)
    done = run("app", "allow", "ledger", "--tool", "write", "--group", "finance", "Staff")
    assert "The group `Staff` has no member; did you mean `staff`?" in done.stderr
    assert "--everyone" in run("app", "allow", "ledger").stderr
    colleague = org.newcomer(site.slug)
    everywhere = org.server.client(None, run("token", "create", colleague).stdout.strip())
    eventually(lambda: list(everywhere.tools()) == ["ledger__read"])
    for app, prefix in ((None, "ledger__"), ("ledger", "")):
        for email, may in ((site.inside, True), (colleague, False), (site.outside, False), (site.inside, True)):
            client = site.client(email, app)
            result = client.call(f"{prefix}write", entry="x")
            assert (f"{prefix}write" in client.tools(), not result["isError"]) == (may, may)
            assert may or "only for the groups `Staff`, `finance`" in text_of(result)


def test_a_limit_outlasts_upgrades_renames_and_uninstalls(org, site, tmp_path):
    setup = org.setup
    setup.install(ledger(tmp_path), site.slug)
    setup.allow("ledger", site.slug, ["staff"])
    setup.allow("ledger", site.slug, ["finance"], ["write"])
    setup.allow("ledger", site.slug, None, ["read"])
    for groups, tools in (([" "], None), (["a/b"], None), (["staff"], ["wirte"]), (["staff"], ["*"])):
        with pytest.raises(Refused):
            setup.allow("ledger", site.slug, groups, tools)
    setup.uninstall("ledger", site.slug)
    setup.install(ledger(tmp_path, 2, ["replace"]), site.slug)
    setup.allow("ledger", site.slug, ["staff"], ["write"])
    setup.install(ledger(tmp_path, 3, ["replace", "added"]), site.slug)
    assert site.limits("ledger") == allowed.Allowed(("staff",), {"read": (), "replace": ("finance",)})
    setup.allow("ledger", site.slug, ["finance"])
    setup.allow("ledger", site.slug, ["finance"])
    assert site.limits("ledger") == allowed.Allowed(("finance",), {})
    assert len([each for each in setup.audit(site_id=setup.site_id(site.slug)) if each.event == "allow"]) == 6
    setup.uninstall("ledger", site.slug)
    setup.write(installations.purge, OPERATOR, setup.site_id(site.slug), "ledger")
    assert site.limits("ledger") == allowed.Allowed((), {})


def test_agents_and_the_chat(org, site, tmp_path):
    org.setup.install(ledger(tmp_path), site.slug)
    org.setup.allow("ledger", site.slug, ["finance"], ["write"])
    site_id, user_id = org.setup.site_id(site.slug), org.setup.user(site.outside, site.slug, "admin")

    async def work(core):
        caller = await agents.caller_in(core.access, site_id, user_id)
        agent = await agents.save_agent(core, caller, {"name": "Desk", "capabilities": [{"app": "ledger"}]})
        assert [tool.name for tool in (await agents.tools_of(core, caller, agent.id)).tools] == ["read"]
        call = ChatCall(caller, "ledger", "write", {"entry": "x"}, conversation_id="1", confirm=False)
        assert "only for the group" in (await core.calls.perform(call)).text

    org.setup.run(work)


def test_a_limited_endpoint_is_not_public(org, site, tmp_path):
    org.setup.install(beacon(tmp_path), site.slug)
    org.setup.expose("beacon", site.slug, "/status", public=True)
    org.setup.allow("beacon", site.slug, ["finance"])
    path = f"/sites/{site.slug}/v2/workspaces/slug:beacon/webhooks/status"
    headers = [{"authorization": f"Bearer {site.client(each, 'beacon').token}"} for each in (site.inside, site.outside)]
    eventually(lambda: [org.http.get(path, headers=each).status_code for each in [*headers, {}]] == [200, 403, 401])


def test_polls_and_follow_ups_go_by_the_groups_of_the_moment(org, site):
    app = org.setup.install(APPS / "office-workspace", site.slug, expose=True)
    org.setup.expose(app, site.slug, "/jobs/:id")
    client = site.client(site.outside, app)
    eventually(client.tools)
    order = client.ask("order")
    org.setup.allow(app, site.slug, ["finance"], ["order", "/jobs/:id"])
    eventually(lambda: "order" not in client.tools())
    client.call("toolpane_view", id=order["id"], componentId="go", dataModel={"item": "Pens"})
    assert "It did not run. `order` is only for" in json.dumps(client.wait(order))
    loader = client.wait(client.ask("loader", poll=f"/v2/workspaces/slug:{app}/webhooks/jobs/1"))
    assert "only for the group" in loader["dataModel"]["__loader_job_error"]


def test_no_other_tool_or_event_of_a_workspace_reaches_a_limited_one(org, site, tmp_path):
    org.setup.install(write_files(tmp_path, PAYROLL), site.slug, expose=True)
    org.setup.allow("payroll", site.slug, ["finance"], ["pay"])
    for email, outcome in ((site.inside, "ok"), (site.outside, "error")):
        client = site.client(email)
        eventually(lambda client=client: "payroll__announce" in client.tools())
        assert (text_of(client.call("payroll__shortcut")) == "Paid.") == (outcome == "ok")
        client.call("payroll__announce")
        errands = eventually(
            lambda email=email: [each for each in org.setup.audit(actor=email) if each.event == "errand"]
        )
        assert [each.outcome for each in errands] == [outcome]


def test_an_admin_sets_it_on_the_page_and_a_member_sees_what_is_left(org, site, tmp_path, page, axe):
    org.setup.install(ledger(tmp_path), site.slug, expose=True)
    page.context.add_cookies([{"name": "toolpane-session", "value": org.session(site.outside), "url": org.url}])
    page.goto(admin_page := f"{org.url}/admin/sites/{site.slug}/apps/ledger")
    section = page.get_by_role("region", name="Who may use it")
    section.get_by_label("What to change").select_option("write")
    section.get_by_role("button", name="Allow only these groups").click()
    expect(section.get_by_role("alert")).to_contain_text("Name at least one group")
    section.get_by_label("finance").check()
    section.get_by_role("button", name="Allow only these groups").click()
    expect(section.get_by_role("row", name="write")).to_contain_text("finance")
    assert axe(page) == []

    page.get_by_role("link", name="Tools", exact=True).click()
    expect(page.locator("pre").first).to_have_text(f"{org.url}/mcp")
    usable = page.get_by_role("region", name="What you can use")
    usable.get_by_text("Ledger").click()
    expect(usable.locator("code")).to_have_text(["read"])
    page.set_viewport_size({"width": 360, "height": 700})
    assert (axe(page), page.evaluate("document.documentElement.scrollWidth")) == ([], 360)

    page.goto(admin_page)
    section.get_by_label("What to change").select_option(index=1)
    section.get_by_role("button", name="Allow everyone").click()
    expect(section.get_by_role("row", name="write")).to_have_count(0)
    assert site.limits("ledger") == allowed.Allowed((), {})
