import json

import pytest

from tests.servers import toolpane, write_files
from toolpane.cli import app

NOTES = '''
    from toolpane import App, Context, ToolError

    print("loading")
    app = App("notes")

    @app.tool
    async def add(note: str, context: Context):
        """Add a note."""
        print("adding")
        if not note:
            raise ToolError("A note cannot be empty.")
        return await context.storage.update("notes", lambda notes: [*notes, note], default=[])

    @app.tool
    def crash():
        return 1 / 0
'''


@pytest.fixture
def notes(tmp_path):
    return write_files(tmp_path / "notes", {"app.py": NOTES})


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("TOOLPANE_DATA", str(tmp_path / "data"))
    return lambda *words: (app(list(map(str, words)), result_action="return_value"), capsys.readouterr().out)


def test_check_passes_with_warnings(run, notes):
    warning = "warning: `crash` has no docstring, so a model cannot tell when to call it"
    assert run("check", notes) == (0, f"{notes}/app.py:14: {warning}\nnotes: 2 tools, no errors\n")


def test_check_fails_with_errors_also_as_json(run, notes):
    (notes / "app.py").write_text("print('loading')\n1 / 0")
    code, output = run("check", notes, "--json")
    message = "ZeroDivisionError: division by zero"
    assert code == 1
    assert json.loads(output) == [{"file": f"{notes}/app.py", "line": 2, "severity": "error", "message": message}]


def test_call_prints_only_the_result_and_keeps_its_data(run, notes):
    assert run("call", notes, "add", "--args", '{"note": "one"}') == (0, '["one"]\n')
    _, output = run("call", notes, "add", "--args", '{"note": "two"}', "--json")
    assert json.loads(output)["structuredContent"] == {"result": ["one", "two"]}


def test_call_fails_with_the_cause(run, notes):
    assert run("call", notes, "add", "--args", '{"note": ""}') == (1, "A note cannot be empty.\n")
    assert run("call", notes, "add") == (1, "Invalid arguments. `note` is required (string).\n")
    assert "ZeroDivisionError" in run("call", notes, "crash")[1]


@pytest.mark.parametrize(
    ("words", "message"), [(["ad"], "did you mean `add`?"), (["add", "--args", "[1]"], "--args takes a JSON object")]
)
def test_a_mistaken_command_gets_a_message_and_no_traceback(tmp_path, notes, words, message):
    done = toolpane(tmp_path / "data", "call", notes, *words)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr
