import pytest

from tests.servers import eventually, write_files
from toolpane.testing import Client

APP = """
import asyncio, functools
from toolpane import App, ToolError, ui

app = App("notes")

def logged(function):
    return functools.wraps(function)(lambda **given: function(**given))

@app.tool
%s
async def run(context):
    %s
"""


@pytest.fixture
def notes(tmp_path):
    return lambda body, decorator="": Client(write_files(tmp_path, {"app.py": APP % (decorator, body)}))


@pytest.mark.parametrize("decorator", ["", "@logged"])
@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("context.storage.set('a', 1)", "storage.set"),
        ("store = context.storage; store.delete('a'); await store.get('a')", "storage.delete"),
        ("return {'saved': [context.storage.set('a', 1)]}", "storage.set"),
        ("return f'Key: {context.secrets.get(\"key\")}'", "secrets.get"),
        ("return context.storage.query().values()", "storage.query"),
        ("return context.storage.get('n') + 1", "storage.get"),
        ("context.request('jira', '/issue', method='POST')", "request"),
        ("context.storage.set('tries', 1); raise ToolError('Wrong PIN.')", "storage.set"),
    ],
)
def test_a_forgotten_await_fails_the_call(notes, body, name, decorator):
    with notes(body, decorator) as client:
        reply = client.call("run")
    assert reply.is_error and f"`context.{name}` was called without `await` at app.py:" in reply.text
    assert ("Wrong PIN." in reply.text) == ("Wrong PIN." in body)


@pytest.mark.parametrize(
    "body",
    [
        "later = context.storage.set('a', 1); await context.storage.get('b'); await later",
        "await asyncio.gather(context.storage.set('a', 1), context.storage.get('b'))",
        "app.task = asyncio.create_task(asyncio.wait_for(context.storage.set('a', 1), 30))",
    ],
)
def test_an_await_may_come_later_or_from_a_task(notes, body):
    with notes(body) as client:
        assert not client.call("run").is_error
        eventually(lambda: client.stored() == {"a": 1})
