import runpy
import subprocess

import pytest

from tests.servers import write_files
from toolpane.apps.load import load_app
from toolpane.cli import app
from toolpane.errors import Refused
from toolpane.problems import Report


def new(folder, *options):
    app(["new", str(folder), *options], result_action="return_value")


@pytest.mark.parametrize("format", ["python", "forge", "typescript", "workspace", "server"])
def test_a_new_app_has_no_problems_and_passes_its_own_test(tmp_path, capsys, request, format):
    if format == "typescript":
        request.getfixturevalue("node_on_path")
    folder = tmp_path / "apps" / "Q3 plan v1.2"
    new(folder, "--format", format)
    assert f"toolpane dev '{folder}'" in capsys.readouterr().out
    report = Report()
    loaded = load_app(folder, report)
    assert (report.problems, loaded.name, loaded.format) == ([], "Q3-plan-v1-2", format.replace("typescript", "forge"))
    [test] = [
        each for name, each in runpy.run_path(str(folder / "test_Q3_plan_v1_2.py")).items() if name.startswith("test_")
    ]
    test()


def test_a_folder_with_other_files_gets_a_python_app(tmp_path):
    new(folder := write_files(tmp_path / "shop", {"README.md": "Mine"}))
    assert {path.name for path in folder.iterdir()} == {"README.md", "app.py", "test_shop.py"}


def test_the_printed_command_runs_the_tests_of_two_apps_at_once(tmp_path, capsys):
    for name in ("one", "two"):
        new(tmp_path / name)
    command = capsys.readouterr().out.splitlines()[-1] + " one"
    assert "2 passed" in subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True).stdout


@pytest.mark.parametrize("file", ["app.py", "test_shop.py", "manifest.yaml"])
def test_nothing_is_written_beside_an_app_or_over_a_file(tmp_path, file):
    with pytest.raises(Refused, match="already exists"):
        new(folder := write_files(tmp_path / "shop", {file: "mine"}))
    assert {path.name: path.read_text() for path in folder.iterdir()} == {file: "mine"}


def test_a_file_in_the_way_of_the_folder_is_named(tmp_path):
    with pytest.raises(Refused, match=r"Cannot write .*taken"):
        new(write_files(tmp_path, {"taken": ""}) / "taken")
