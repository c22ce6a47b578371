import json
from contextlib import ExitStack

import pytest

from tests.servers import write_files
from toolpane.testing import Client


@pytest.fixture
def workspace(tmp_path):
    """Writes a workspace in which each automation is also a tool, and returns its folder."""

    def write(config=None, files=None, approved=(), **automations):
        tools = [{"name": slug} | ({"approval": "admin"} if slug in approved else {}) for slug in automations]
        index = json.dumps({"slug": "shop", "config": {"value": {"mcpTools": tools, **(config or {})}}})
        sources = {f"automations/{slug}.yml": source for slug, source in automations.items()}
        return write_files(tmp_path / "shop", {"index.yml": index, **sources, **(files or {})})

    return write


@pytest.fixture
def shop(workspace):
    """A client of such a workspace. Its calls take the real call path, to a real database."""
    with ExitStack() as stack:
        yield lambda **written: stack.enter_context(Client(workspace(**written)))
