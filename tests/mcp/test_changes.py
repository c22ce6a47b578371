"""A save that changes the tools is told to each kind of listener."""

from tests.mcp.wire import BOTH, Session, Stdio, greeting, messages, notification, request
from tests.servers import Server, write_files

APP = """
from toolpane import App

app = App("growing")


@app.tool
def {}():
    "Does nothing."
"""
CHANGED = "notifications/tools/list_changed"


def test_every_listener_hears_of_a_save(tmp_path):
    folder = write_files(tmp_path / "app", {"app.py": APP.format("before")})
    with Stdio(tmp_path, folder) as stdio, Server(tmp_path / "dev", "dev", folder) as server:
        client = server.client("growing")
        listen, headers = client.request("subscriptions/listen", notifications={"toolsListChanged": True})
        tag = {"_meta": {"io.modelcontextprotocol/subscriptionId": listen["id"]}}
        stdio.ask(greeting())
        stdio.send(notification("notifications/initialized"))
        stdio.send(notification("notifications/initialized"))
        assert stdio.ask(listen)["method"] == "notifications/subscriptions/acknowledged"
        with (
            Session(server, "growing").stream() as legacy,
            server.http.stream("POST", client.path, json=listen, headers=headers | {"accept": BOTH}) as reply,
        ):
            modern = messages(reply)
            assert next(modern)["params"] == tag | {"notifications": {"toolsListChanged": True}}
            write_files(folder, {"app.py": APP.format("after")})
            assert next(legacy) == notification(CHANGED)
            assert next(modern) == notification(CHANGED, **tag)
            both = sorted([stdio.read(), stdio.read()], key=lambda message: len(message["params"]))
            assert both == [notification(CHANGED), notification(CHANGED, **tag)]
            assert list(client.tools()) == ["after"]
            assert stdio.ask(request("tools/list"))["result"]["tools"][0]["name"] == "after"

            server.stop()
            assert [message["result"]["resultType"] for message in modern] == ["complete"]
            assert list(legacy) == []
            assert server.process.returncode == 0
