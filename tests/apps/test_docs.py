import re
import runpy
from pathlib import Path

from tests.servers import write_files
from toolpane.testing import Client


def files_in(page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text("utf-8")
    return dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", text, re.DOTALL))


def test_the_python_example_passes_the_example_tests(tmp_path):
    write_files(tmp_path, files_in("python-apps.md") | files_in("testing.md"))
    names = runpy.run_path(str(tmp_path / "test_rooms.py"))
    first, second = (each for name, each in names.items() if name.startswith("test_"))
    first()
    second()


def test_the_forge_example_runs(tmp_path):
    with Client(write_files(tmp_path, files_in("forge-apps.md"))) as client:
        assert client.call("quote-postage", kilos=2).value == {"euros": 7}
