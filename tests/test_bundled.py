import json
import shutil

import pytest

from toolpane.apps.load import load_app
from toolpane.bundled import DEMO, SURFACES
from toolpane.problems import Report
from toolpane.testing import Client, Refused, person

EXPENSES, HELPDESK, RELEASES, _ = DEMO
STOCK = load_app(SURFACES, Report()).tools


def examples(tool):
    return {name: each["examples"][0] for name, each in tool.input.listed["properties"].items() if "examples" in each}


@pytest.fixture(scope="module")
def stock():
    with Client(SURFACES, user=person("viewer@example.com", "viewer")) as client:
        yield client


def test_the_demo_has_each_format_and_no_problems():
    report = Report()
    apps = [load_app(folder, report) for folder in DEMO]
    assert report.problems == []
    assert {app.format for app in apps} == {"python", "forge", "workspace"}
    assert all(tool.surface for app in apps for tool in app.tools.values())


def test_there_are_nine_stock_tools_whose_schemas_any_provider_takes():
    names = "card form table chart action_card confirmation loader feedback related_questions"
    assert STOCK.keys() == {f"show_{name}" for name in names.split()}
    assert "$ref" not in json.dumps([tool.input.listed for tool in STOCK.values()])


@pytest.mark.parametrize("name", STOCK)
def test_a_stock_tool_shows_its_example_and_takes_no_server_keys(stock, name):
    reply = stock.call(name, **examples(STOCK[name]))
    assert reply.shown
    assert reply.warnings == []
    assert reply.waits == ("returns at once" not in " ".join(STOCK[name].description.split()))
    for key in ("on_action", "state", "answered_by", "poll"):
        assert f"`{key}` is not an argument" in stock.call(name, **examples(STOCK[name]), **{key: "caller"}).text


def test_what_the_stock_tools_answer_with(stock):
    def chosen(tool, button, **arguments):
        return stock.call(tool, **arguments).press(button).answer["action"]["name"]

    assert chosen("show_confirmation", "Yes", question="Sure?") == "confirm"
    assert chosen("show_action_card", "Reject", title="Late") == "reject"
    assert chosen("show_action_card", "Wait a day", title="Late", actions=["Resend", "Wait a day"]) == "Wait a day"
    assert chosen("show_related_questions", "Why?", questions=["How?", "Why?", "Why?"]) == "Why?"
    assert stock.call("show_loader", timeout=0.01).wait().answer["action"]["name"] == "done"
    assert stock.call("show_feedback").fill(rating=4).press("Send").answer["dataModel"] == {"rating": 4, "comment": ""}
    form = stock.call("show_form", **examples(STOCK["show_form"])).fill(room="Attic", day="2030-01-02")
    assert form.press("Submit").answer["dataModel"] == {"room": "Attic", "day": "2030-01-02", "projector": False}


def test_a_required_checkbox_must_be_ticked(stock):
    form = stock.call("show_form", fields=[{"name": "agree", "type": "checkbox", "required": True}])
    with pytest.raises(Refused, match="is required"):
        form.press("Submit")


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("show_form", {"fields": [{"name": "a", "type": "password"}]}, "`fields.0.type`: expected one of"),
        ("show_form", {"fields": [{"name": "a", "type": "select"}]}, "needs `options`"),
        ("show_form", {"fields": [{"name": "a"}, {"name": "a"}]}, "the same `name`"),
        ("show_table", {"data": [{"total": 1}], "columns": ["totl"]}, "did you mean `total`?"),
        ("show_chart", {"data": [{"month": "May"}], "x": "month"}, "no key that holds numbers"),
    ],
)
def test_a_models_mistake_is_named(stock, tool, arguments, message):
    reply = stock.call(tool, **arguments)
    assert reply.is_error
    assert message in reply.text


def test_an_expense_waits_for_as_many_in_finance_as_its_amount_needs():
    with Client(EXPENSES, user=person("member@example.com", groups=["finance"])) as client:

        def claim(amount):
            return client.call("submit_expense", purpose="Trip", category="Travel", amount=amount)

        large = claim(6000)
        assert "Hotel for the trade fair" in large.preview
        with pytest.raises(Refused, match="not by its caller"):
            large.press("Approve", by=client.user)
        with pytest.raises(Refused, match="edit was not accepted"):
            large.refresh().fill(amount=7000).press("Approve")
        assert not large.press("Approve").press("Reject").waits
        assert client.stored() == {}
        assert "€19.99 recorded" in claim(19.99).shown
        assert "€100.00 recorded" in claim(120).fill(amount=100).press("Approve").shown
        assert sorted(each["approved_by"] for each in client.stored().values()) == [[], ["approver@example.com"]]
        spending = client.call("show_spending")
        assert (spending.text, spending.warnings) == ("9 approved expenses, €1,324.99 in all.", [])


def test_a_ticket_is_closed_once_its_caller_approves():
    with Client(HELPDESK) as client:
        held = client.call("close-ticket", number=101, resolution="New router")
        assert "VPN" in client.call("list-tickets", priority="Urgent").shown
        held.press("Approve")
        assert "VPN" not in client.call("list-tickets").shown
        assert "VPN" in client.call("list-tickets", includeClosed=True).shown
        assert "New router" in client.call("show-ticket", number=101).shown
        assert client.call("show-ticket", number=1).is_error


def test_a_rehearsal_is_polled_until_it_is_done(tmp_path):
    index = shutil.copytree(RELEASES, tmp_path / "releases") / "index.yml"
    index.write_text(index.read_text().replace("rehearsalSeconds: 6", "rehearsalSeconds: 0.5"))
    with Client(index.parent) as client:
        releases = client.call("show_releases")
        assert "Rolled back" in releases.shown
        assert releases.warnings == []
        loader = client.call("rehearse_deploy").fill(service="Search").press("Start")
        assert "The rehearsal of Search passed." in loader.wait().shown
