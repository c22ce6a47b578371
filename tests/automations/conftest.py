import asyncio
import json
from textwrap import dedent
from types import SimpleNamespace

import pytest

from toolpane.apps.workspace.loader import load as load_workspace
from toolpane.problems import Report

USER = {"id": "u1", "email": "member@example.com", "role": "member", "groups": ["sales"]}


class Workspace:
    """Automations written to files and loaded as any workspace is. The first is called `main`."""

    def __init__(self, folder, main, config=None, **others):
        (folder / "automations").mkdir()
        (folder / "index.yml").write_text(json.dumps({"config": {"value": config or {}}}))
        for slug, source in {"main": main, **others}.items():
            (folder / f"automations/{slug}.yml").write_text(dedent(source).lstrip("\n"), encoding="utf-8")
        report = Report()
        app = load_workspace(folder, "index.yml", report, default_name="test")
        self.problems = [str(problem).removeprefix("automations/") for problem in report.problems]
        self.failed = report.failed
        self.program = app.functions["main"].program

    def start(self, trace=None, **variables):
        assert not self.failed, self.problems
        return self.program.run("main", variables, user=USER, host=SimpleNamespace(about_call=dict), trace=trace)

    def outcome(self, **variables):
        return asyncio.run(self.start(**variables))

    def __call__(self, **variables):
        return self.outcome(**variables).output


@pytest.fixture(scope="session")
def load(tmp_path_factory):
    return lambda main, **others: Workspace(tmp_path_factory.mktemp("workspace"), main, **others)


@pytest.fixture(scope="session")
def render(load):
    return lambda template, **variables: load("output: " + json.dumps(template))(**variables)


@pytest.fixture(scope="session")
def evaluate(render):
    return lambda expression, **variables: render(f"{{% {expression} %}}", **variables)
