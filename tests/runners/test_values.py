"""Values stay exact on their way to a workspace's automation and back."""

import json

from tests.servers import write_files
from toolpane.testing import Client


def test_an_automation_gets_its_arguments_and_is_held_to_its_output_schema(tmp_path):
    properties = {"due": {"type": ["string", "null"]}, "id": {"type": "integer"}, "boxes": {"type": "number"}}
    tool = {"name": "echo", "inputSchema": {"properties": properties}, "outputSchema": {"required": ["id"]}}
    files = {
        "index.yml": json.dumps({"slug": "shop", "config": {"value": {"mcpTools": [tool]}}}),
        "automations/echo.yml": "output: '{{arguments}}'",
    }
    with Client(write_files(tmp_path, files)) as client:
        assert client.call("echo", due=None, id=2**53 + 1, boxes="").value == {"due": None, "id": 2**53 + 1}
        assert client.call("echo", due=None).is_error
