"""In an MCP Apps host's chat, a table's CSV goes to the host, since the view's frame may not download."""

import subprocess

from tests.conftest import ROOT
from toolpane import ui
from toolpane.browser import self_contained_view

HOST = """
import { AppBridge, PostMessageTransport } from "@modelcontextprotocol/ext-apps/app-bridge";
window.show = async ([html, result]) => {
  const frame = document.body.appendChild(document.createElement("iframe"));
  frame.sandbox = "allow-scripts";
  const bridge = new AppBridge(null, { name: "host", version: "1" }, { downloadFile: {} });
  bridge.ondownloadfile = async ({ contents }) => ((window.saved = contents), {});
  bridge.oninitialized = () => bridge.sendToolResult(result);
  await bridge.connect(new PostMessageTransport(frame.contentWindow, frame.contentWindow));
  frame.srcdoc = html;
};
"""


def test_the_host_is_asked_to_save_a_table(page, node):
    host = subprocess.check_output(["esbuild", "--bundle"], input=HOST, cwd=ROOT, env=node, text=True)
    page.add_script_tag(content=host)
    result = {"content": [], "__surface": ui.table([{"room": "Attic"}], title="Rooms")["__surface"]}
    page.evaluate("given => show(given)", [self_contained_view(), result])
    page.frame_locator("iframe").get_by_role("button", name="Export CSV").click()
    [saved] = page.wait_for_function("window.saved").json_value()
    text = '\ufeff"Room"\r\n"Attic"\r\n'
    assert saved == {"type": "resource", "resource": {"uri": "file:///Rooms.csv", "mimeType": "text/csv", "text": text}}
