import json
import re
from contextlib import ExitStack

import pytest

from tests.servers import write_files
from toolpane.testing import Client


@pytest.fixture(scope="module")
def script(node_on_path, tmp_path_factory):
    """Writes an app in which each exported function is a tool that takes any arguments as `given`."""

    def write(source, **manifest):
        names = re.findall(r"export (?:async )?(?:function|const) (\w+)", source)
        action = {"actionVerb": "GET", "description": "A tool.", "inputs": {"given": {"type": "object"}}}
        modules = {
            "rovo:mcp": [{"key": "scripts", "name": "Scripts", "tools": [f"{name}_" for name in names]}],
            "action": [{"key": f"{name}_", "function": name, **action} for name in names],
            "function": [{"key": name, "handler": f"index.{name}"} for name in names],
        }
        files = {"manifest.yml": json.dumps({"modules": modules, **manifest}), "src/index.ts": source}
        return write_files(tmp_path_factory.mktemp("script"), files)

    return write


class Scripts(Client):
    def run(self, name, /, **given):
        return self.call(f"{name}_", given=given)


@pytest.fixture(scope="module")
def start(script):
    with ExitStack() as stack:
        yield lambda source, **manifest: stack.enter_context(Scripts(script(source, **manifest)))
