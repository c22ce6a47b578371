import pytest

from tests.servers import write_files
from toolpane.testing import Client

APP = """from toolpane import App, ui
from toolpane.ui import confirmation as confirm
import orders
app = App("shop")
def save(payload): return "the app's"
def ask(**terms): return ui.confirmation("Sure?", **terms)
def ticket(**fields): return fields
async def keep(context): await context.storage.set("a", 1)
@app.tool(description="Run.")
async def run(context):
    %s
"""
ORDERS = "def ship(payload): return 'the orders'\n"


@pytest.fixture
def problems(load_files):
    return lambda line, orders=ORDERS: load_files({"app.py": APP % line, "orders.py": orders})[1]


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("return ui.confirmation('Sure?', on_action='sav')", "did you mean `save`?"),
        ("return confirm('Sure?', on_action='save' if context else 'orders.shp')", "did you mean `orders.ship`?"),
        ("return ui.confirmation('Sure?', on_action='run')", "not a tool"),
        ("return ui.confirmation('Sure?', answered_by='admins')", "did you mean `admin`?"),
        ("from toolpane import ui; return ui.show(answered_by='finance')", "`group:NAME`"),
        ("return {'__surface': {'components': [], 'on_action': 'sav'}}", "did you mean `save`?"),
        ("return ask(on_action='sav')", "did you mean `save`?"),
        ("keep(context)", "write `await keep(...)`"),
    ],
)
def test_a_mistake_is_found_at_its_line(problems, line, fix):
    [problem] = problems(line)
    assert problem.startswith("app.py:11: ") and fix in problem


@pytest.mark.parametrize(
    "line",
    [
        "return ui.confirmation('Sure?', on_action='ship', answered_by='group:finance')",
        "return ui.confirmation('Sure?', on_action='app.save', answered_by=f'group:{context.app}')",
        "return ticket(answered_by='nobody', on_action='close'), {'answered_by': 'nobody'}",
        "await keep(context)",
        "keep = print; keep(context)",
    ],
)
def test_what_is_right_or_is_no_surface_passes(problems, line):
    assert problems(line) == []


def test_a_call_to_the_context_that_is_not_awaited_is_found(problems):
    [problem] = problems("context.storage.set('a', 1)")
    assert "write `await context.storage.set(...)`" in problem


def test_every_module_is_read_however_it_was_saved(problems):
    orders = "\ufeffimport toolpane.ui\r\ndef ship():\r\n    return toolpane.ui.show(on_action='shp')\r\n"
    assert [each.split(": ")[0] for each in problems("pass", orders)] == ["orders.py:3"]


def test_a_forge_app_is_checked_too(load_files):
    manifest = "modules: {rovo:mcp: [{key: m, name: M, tools: [a]}], function: [{key: saving, handler: index.run}],"
    manifest += " action: [{key: a, function: saving, actionVerb: GET, description: Run.}]}"
    code = "from toolpane import ui\ndef run(): return ui.show(on_action='savin')"
    [problem] = load_files({"manifest.yml": manifest, "src/index.py": code})[1]
    assert problem.startswith("src/index.py:2: ") and "did you mean `saving`?" in problem


def test_on_action_runs_the_function_that_was_passed(tmp_path):
    files = {"app.py": APP % "return ask(on_action=orders.save)", "orders.py": ORDERS.replace("ship", "save")}
    with Client(write_files(tmp_path, files)) as client:
        assert client.call("run").press("Yes").text == "the orders"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("def save(payload): ...\n    return ask(on_action=save)", "top-level function"),
        ("return ask(on_action=type('Form', (), {'save': save})().save)", "top-level function"),
        ("import late; return ask(on_action=late.save)", "`late.save`, which is no function of this app"),
        ("import json; return ask(on_action=json.dumps)", "`json:dumps`, which is no function of this app"),
    ],
)
def test_on_action_never_runs_a_namesake(tmp_path, caplog, line, cause):
    files = {"app.py": APP % line, "orders.py": "def dumps(): ...", "late.py": "def save(): ..."}
    with Client(write_files(tmp_path, files)) as client:
        assert client.call("run").is_error
    assert cause in caplog.text
