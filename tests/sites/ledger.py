"""Small apps for tests of installations and switches."""

import io
import zipfile

from tests.servers import write_files

_HEAD = '''
import os
from toolpane import App, Context
app = App({name!r}, title="Ledger", description="Keeps one entry.")

@app.tool(verb="GET")
async def read(context: Context) -> dict:
    """Read the entry."""
    secret = await context.secrets.get("key")
    return dict(edition={edition!r}, worker=os.getpid(), entry=await context.storage.get("entry"), secret=secret)
'''
_TOOL = '''
@app.tool(verb="UPDATE")
async def {tool}(entry: str, context: Context) -> str:
    """Replace the entry."""
    await context.storage.set("entry", entry)
    return "written"
'''


def source(edition=1, tools=("write",), name="ledger"):
    return _HEAD.format(name=name, edition=edition) + "".join(_TOOL.format(tool=tool) for tool in tools)


def ledger(parent, edition=1, tools=("write",), name="ledger"):
    """It has the tool `read`, and others that write."""
    return write_files(parent / f"{name}-{edition}", {"app.py": source(edition, tools, name)})


def beacon(parent):
    """A workspace with the tool `ping` and the endpoint `/status`."""
    index = """
        slug: beacon
        config: {value: {mcpTools: [{name: ping, description: Answer., inputSchema: {type: object}}]}}
    """
    status = "when: {endpoint: status}\noutput: {up: true}"
    files = {"index.yml": index, "automations/ping.yml": "output: pong", "automations/status.yml": status}
    return write_files(parent / "beacon", files)


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()
