import json

import pytest
from playwright.sync_api import expect

from tests.servers import Server, write_files
from toolpane.web.gallery import examples

expect.set_options(timeout=15_000)

MANIFEST = """
    modules:
      rovo:mcp: [{key: lab, name: Lab, tools: [echo, write]}]
      action:
        - key: echo
          function: run
          actionVerb: GET
          description: Shows <b>its</b> arguments.
          inputs:
            word: {type: string, required: true}
            loud: {type: boolean}
            size: {type: string, enum: [S, L]}
            count: {type: number}
            tags: {type: array}
            pages: {type: integer, default: 5}
            neat: {type: boolean, default: true}
        - {key: write, function: flawed, actionVerb: CREATE, description: Shows a flawed surface.}
      function: [{key: run, handler: index.run}, {key: flawed, handler: index.flawed}]
"""
CODE = """
    from toolpane import ui

    def run(payload):
        return "Old " + payload["word"]

    def flawed():
        return ui.show(ui.Button("Go", action="go"), wait=False)
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("lab"), {"manifest.yml": MANIFEST, "src/index.py": CODE})


@pytest.fixture(scope="module")
def dev(tmp_path_factory, lab):
    with Server(tmp_path_factory.mktemp("data"), "dev", lab) as server:
        yield server


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("data"), "demo") as server:
        yield server


def press(page, label):
    page.get_by_role("button", name=label, exact=True).click()


def test_only_the_arguments_that_the_author_sets_are_sent(page, dev):
    def sent(word):
        page.get_by_label("Word").fill(word)
        press(page, "Run")
        expect(page.locator("#shown")).to_contain_text(word)
        return json.loads(page.locator("#sent").text_content())

    page.goto(f"{dev.url}/workbench")
    expect(page.get_by_text("Shows <b>its</b> arguments.")).to_be_visible()
    assert sent("<i>one</i>") == {"word": "<i>one</i>"}
    page.get_by_label("Loud").check()
    page.get_by_label("Neat").uncheck()
    page.get_by_label("Size").select_option("L")
    page.get_by_label("Count").fill("0")
    page.get_by_label("Tags").fill('["a"]')
    assert sent("two") == {"word": "two", "loud": True, "neat": False, "size": "L", "count": 0, "tags": ["a"]}
    page.get_by_label("Size").select_option("")
    page.get_by_label("Count").fill("")
    page.get_by_label("Tags").fill("")
    assert sent("three") == {"word": "three", "loud": True, "neat": False}


def test_a_tool_that_writes_runs_only_on_a_click_and_shows_its_warnings(page, dev):
    calls = []
    page.on("request", lambda request: request.method == "POST" and calls.append(request.url))
    page.goto(f"{dev.url}/workbench/lab/write")
    for _ in range(2):
        press(page, "Run")
        expect(page.locator("#warnings")).to_contain_text("wait_for_action")
        expect(page.locator("#text")).to_contain_text("Button: Go")
        assert json.loads(page.locator("#raw").text_content())["__surface"]["wait_for_action"] is False
        page.reload()
    assert len(calls) == 2


def test_a_save_shows_its_problem_and_a_fix_repeats_the_call(page, dev, lab, axe):
    page.goto(f"{dev.url}/workbench")
    page.get_by_label("Word").fill("hello")
    press(page, "Run")
    expect(page.locator("#shown")).to_have_text("Old hello")
    write_files(lab, {"src/index.py": "def run(:"})
    expect(page.locator("#problems")).to_contain_text("index.py:1: SyntaxError")
    expect(page.locator("#shown")).to_have_text("Old hello")
    assert axe(page) == []
    write_files(lab, {"src/index.py": CODE.replace("Old", "New")})
    expect(page.locator("#shown")).to_have_text("New hello")
    expect(page.get_by_label("Word")).to_have_value("hello")
    expect(page.locator("#problems")).not_to_contain_text("SyntaxError")


def test_the_demo_opens_on_data_and_takes_an_expense_through_its_approval(page, demo):
    page.goto(f"{demo.url}/workbench")
    expect(page.get_by_role("cell", name="Monitor arm")).to_be_visible()
    page.get_by_role("link", name="submit_expense").click()
    for label in ("Try an example", "Run", "Approve"):
        press(page, label)
    expect(page.locator("#shown")).to_contain_text("€246.50 recorded")
    expect(page.locator("#text")).to_contain_text('"name":"approve"')
    page.get_by_role("link", name="show_spending").click()
    expect(page.get_by_role("cell", name="Flight to the trade fair")).to_be_visible()
    assert (demo.data / "demo").is_dir()
    assert not (demo.data / "local").exists()


def test_a_narrow_screen_picks_a_tool_from_a_list(page, demo):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{demo.url}/workbench")
    page.get_by_label("Tool", exact=True).select_option(label="show_table")
    press(page, "Try an example")
    expect(page.get_by_role("cell", name="April")).to_be_visible()


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 360)])
@pytest.mark.parametrize("path", ["/workbench", "/gallery"])
def test_the_pages_are_accessible_and_fit(page, demo, axe, path, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(demo.url + path)
    expect(page.get_by_role("button", name="Export CSV")).to_be_visible()
    assert axe(page) == []
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_opening_a_tool_that_asks_shows_a_preview_and_opens_no_ask(page, demo):
    page.goto(f"{demo.url}/workbench/releases/rehearse_deploy")
    expect(page.get_by_text("This is a preview")).to_be_visible()
    expect(page.get_by_role("button", name="Start")).to_be_disabled()
    assert "Rehearse" not in demo.http.get("/asks").text
    press(page, "Run")
    expect(page.get_by_role("button", name="Start")).to_be_enabled()
    assert "Rehearse" in demo.http.get("/asks").text


SHOP = '''
    import subprocess
    from pathlib import Path
    from typing import Literal

    from pydantic import BaseModel, SecretStr

    from toolpane import App, Context, ui

    app = App("shop")

    class Box(BaseModel):
        label: str = ""
        width: int = 10

    @app.tool(verb="GET")
    def quote(note: str, size: Literal["S", "XL"] = "S", count: int = 10, box: Box = Box(), key: SecretStr = None):
        """Quote a price."""
        return f"{note} {size} {count} {box.label} {box.width}"

    @app.tool(verb="CREATE")
    async def order(context: Context):
        """Order one."""
        number = await context.storage.update("orders", lambda count: count + 1, 0)
        reason = ui.TextField("Reason", value=ui.bind("reason"))
        return ui.show(ui.Text(f"Order {number}"), reason, ui.Button("Send", action="send"), on_action=done)

    def done(answer):
        return f"Edition 10: {answer['dataModel']['reason']}"

    @app.tool(verb="GET")
    def churn():
        """Have another program write beside the code."""
        subprocess.run(["touch", Path(__file__).with_name("touched.json")])
'''


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = write_files(tmp_path_factory.mktemp("shop"), {"app.py": SHOP})
    with Server(tmp_path_factory.mktemp("data"), "dev", folder) as server:
        server.folder = folder
        yield server


def test_a_save_keeps_what_was_typed_and_still_fits_but_no_default_or_secret(page, shop):
    page.goto(f"{shop.url}/workbench/shop/quote")
    for label, text in {"Note": "first", "Label": "fragile", "Key": "hunter2"}.items():
        page.get_by_label(label, exact=True).fill(text)
    page.get_by_label("Size").select_option("XL")
    press(page, "Run")
    expect(page.locator("#shown")).to_have_text("first XL 10 fragile 10")
    assert "hunter2" not in page.evaluate("JSON.stringify(sessionStorage)") + page.locator("#sent").text_content()
    page.get_by_label("Note").fill("not yet run")
    write_files(shop.folder, {"app.py": SHOP.replace('"XL"', '"L"').replace("= 10", "= 20")})
    expect(page.locator("#shown")).to_have_text("not yet run S 20 fragile 20")
    expect(page.locator("#cleared")).to_contain_text("no longer fits: size")
    assert json.loads(page.locator("#sent").text_content()).keys() == {"note", "box"}
    page.get_by_label("Note").fill("again")
    press(page, "Run")
    expect(page.locator("#shown")).to_have_text("again S 20 fragile 20")


def test_a_double_click_runs_once_and_its_ask_outlives_a_save(page, shop):
    page.goto(f"{shop.url}/workbench/shop/order")
    page.get_by_role("button", name="Run").dblclick(delay=150)
    page.get_by_label("Reason").fill("Stock is low")
    write_files(shop.folder, {"app.py": SHOP.replace("Edition 10", "Edition 11")})
    expect(page.locator("#remark")).to_contain_text("the code that opened it")
    expect(page.locator("#shown")).to_contain_text("Order 1")
    press(page, "Send")
    expect(page.locator("#shown")).to_contain_text("Edition 10: Stock is low")
    expect(page.locator("#text")).to_contain_text("Edition 10")

    page.route("**/call", lambda route: (route.fetch(), route.abort()), times=1)
    press(page, "Run")
    expect(page.locator("#shown")).to_contain_text("may have run")


def test_a_tool_whose_runs_keep_reloading_the_app_stops_running_by_itself(page, shop):
    page.goto(f"{shop.url}/workbench/shop/churn")
    expect(page.locator("#shown")).to_contain_text("stopped running by itself")


def test_the_gallery_copies_a_source(page, demo):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(f"{demo.url}/gallery")
    page.get_by_text("Source in Python").first.click()
    press(page, "Copy app.py")
    expect(page.get_by_text("Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == examples()[0].sources[0].files["app.py"]


def test_the_gallery_shows_what_a_button_would_send(page, demo):
    page.goto(f"{demo.url}/gallery")
    press(page, "Publish")
    expect(page.locator("pre[role=status]:visible")).to_contain_text("sourceComponentId")
