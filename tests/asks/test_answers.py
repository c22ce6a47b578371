import json
import re

import pytest
from playwright.sync_api import expect

from tests.calls.office import Office, arrange_office
from tests.servers import APPS, Server, eventually, text_of, write_files

FORM = {
    "surface_id": "visit",
    "wait_for_action": True,
    "send_data_model": True,
    "data_model": {"guest": {"name": ""}, "price": 10},
    "components": [
        {"id": "name", "component": "TextField", "label": "Guest", "value": {"path": "/guest/name"}},
        {"id": "book", "component": "Button", "label": "Book", "action": {"name": "reserve"}},
    ],
}


def press(server, ask, button, **data_model):
    return server.http.post(f"/asks/{ask['id']}/answer", json={"componentId": button, "dataModel": data_model})


def test_a_form_is_answered_in_the_browser_across_restarts(tmp_path, page, axe):
    with Server(tmp_path, "dev", APPS / "office") as server:
        client = server.client("office")
        result = client.call("echo", value={"__surface": FORM})
        ask = result["_meta"]["toolpane/ask"]
        assert result["__surface"] == FORM
        for told in (text_of(result), json.dumps(result["structuredContent"])):
            assert ask["url"] in told and "wait_for_answer" in told and "component" not in told
        page.goto(ask["url"])
        page.get_by_label("Guest").fill("<b>Zoë</b>")
        assert axe(page) == []
        server.kill()
        # The page's own retries write to the same alert, so each text is noted as it comes.
        page.locator("toolpane-ask > .alert").evaluate(
            "node => new MutationObserver(() => (window.said += node.textContent)).observe(node, {childList: true})"
        )
        page.get_by_role("button", name="Book").press("Enter")
        eventually(lambda: "may or may not have arrived" in str(page.evaluate("window.said")))
        expect(page.get_by_role("button", name="Book")).to_be_focused()
        server.start()
        page.keyboard.press("Enter")
        expect(page.get_by_text("Answered by you@localhost with “Book”.")).to_be_visible()
        expect(page.locator(".ask-status")).to_be_focused()
        expect(page.locator(".ask-status .badge")).to_have_attribute("data-variant", "secondary")
        server.restart()
        state = client.wait(ask)
        page.reload()
        expect(page.get_by_label("Guest")).to_have_value("<b>Zoë</b>")
        expect(page.get_by_role("button", name="Book")).to_be_disabled()
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", state["action"].pop("timestamp"))
    assert state == {
        "status": "answered",
        "action": {"name": "reserve", "surfaceId": "visit", "sourceComponentId": "book"},
        "dataModel": {"guest": {"name": "<b>Zoë</b>"}, "price": 10},
    }


def test_the_first_valid_answer_wins(dev):
    client = dev.client("office")
    ask, twin = (client.ask("echo", value={"__surface": FORM}) for _ in range(2))
    assert "no input is bound" in press(dev, ask, "book", price=0).json()["error"]
    assert client.wait(ask, 0)["status"] == "pending"
    assert press(dev, ask, "book", guest={"name": "first"}).json()["status"] == "answered"
    assert press(dev, ask, "book", guest={"name": "second"}).json()["dataModel"]["guest"] == {"name": "first"}
    assert client.wait(twin, 0)["status"] == "pending"


def test_without_send_data_model_the_caller_gets_none(dev):
    client = dev.client("office")
    ask = client.ask("echo", value={"__surface": FORM | {"send_data_model": False}})
    press(dev, ask, "book", guest={"name": "kept back"})
    assert client.wait(ask)["dataModel"] == {}


def test_flags_that_a_template_wrote_as_text_count(dev):
    client = dev.client("office")
    ask = client.ask("echo", value={"__surface": FORM | {"wait_for_action": "true", "send_data_model": "true"}})
    press(dev, ask, "book", guest={"name": "sent"})
    assert client.wait(ask)["dataModel"]["guest"] == {"name": "sent"}


def test_an_ask_does_not_exist_for_another_app(dev):
    ask = dev.client("office").ask("echo", value={"__surface": FORM})
    assert "No such ask" in text_of(dev.client("office-forge").call("wait_for_answer", id=ask["id"]))


@pytest.mark.parametrize("app", ["office-forge", "office-workspace"])
def test_follow_ups_and_approvals_work_in_each_format(dev, app):
    client = dev.client(app)
    result = client.call("order")
    assert "__surface" not in result and "budget" not in json.dumps(result)
    ask = result["_meta"]["toolpane/ask"]
    assert "budget" not in dev.http.get(ask["url"]).text
    press(dev, ask, "go", item="Toner")
    assert client.wait(ask)["result"] == "Toner for 40"
    press(dev, approval := client.ask("shred", box="7"), "approve")
    assert client.wait(approval)["result"] == "Shredded box 7."


def test_an_ask_expires_and_a_follow_up_runs_on_the_version_that_asked(tmp_path):
    source = "from toolpane import App\napp = App('v')\n@app.tool(approval='caller')\ndef run():\n    return '{}'\n"
    folder = write_files(tmp_path / "app", {"app.py": source.format("old")})
    with Server(tmp_path / "data", "dev", folder) as server:
        client = server.client("v")
        ask = client.ask("run")
        write_files(folder, {"app.py": source.format("new")})
        server.settings["ask_days"] = 0.3 / 86_400
        server.restart()
        press(server, ask, "approve")
        assert client.wait(ask)["result"] == "old"
        late = client.ask("run")
        eventually(lambda: ">Expired</span>" in server.http.get("/asks").text)
        assert press(server, late, "approve").json()["status"] == client.wait(late)["status"] == "expired"


CHAIN = """
import asyncio
from pathlib import Path
from toolpane import App, ui

app = App("chain")  # version {}

@app.tool()
def start(gate: str):
    tags = ui.Select(label="Tags", options=["a"], value=ui.bind("tags", []))
    return ui.show(tags, ui.Button("Go", action="go", id="go"), on_action=first, state=gate)

async def first(answer):
    answer["dataModel"]["tags"].append("changed")
    while not Path(answer["state"]).exists():
        await asyncio.sleep(0.02)
    return ui.show(ui.Text(str(answer["dataModel"])), ui.Button("Go", action="go", id="go"), on_action=second)

def second():
    return "ran"
"""


def test_what_a_handler_does_to_its_answer_reaches_no_other_ask(tmp_path):
    with Server(tmp_path / "data", "dev", write_files(tmp_path / "app", {"app.py": CHAIN})) as server:
        client = server.client("chain")
        for _ in range(2):
            press(server, ask := client.ask("start", gate=str(tmp_path)), "go")
            assert client.wait(ask)["dataModel"] == {"tags": []}


def test_an_ask_that_opens_after_a_roll_back_does_not_run_the_later_code(tmp_path):
    setup, gate = arrange_office(tmp_path / "data"), tmp_path / "gate"
    old, new = (write_files(tmp_path / f"v{n}", {"app.py": CHAIN.format(n)}) for n in (1, 2))
    for folder in (old, new):
        setup.install(folder, "acme", expose=True)
    with Server(setup.data, "serve") as server:
        office, client = (
            Office(setup, server),
            server.client("chain", setup.token("caller@example.com", "acme", "chain")),
        )
        office.press("caller", ask := client.ask("start", gate=str(gate)), "go")
        assert client.wait(ask, 0.5)["status"] == "running"
        setup.install(old, "acme")
        gate.touch()
        office.press("caller", following := client.wait(ask)["ask"], "go")
        state = client.wait(following)
    assert state["status"] == "failed" and "was rolled back" in state["result"]
