"""Progress and cancellation over HTTP."""

from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from mcp import Client

from tests.mcp.wire import BOTH, ERAS, Session, call, messages, notification
from tests.servers import eventually, text_of


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ERAS)
@pytest.mark.parametrize("tool", ["count_sync", "count_async"])
async def test_progress_arrives_in_order_and_only_rises(server, mode, tool):
    heard = []

    async def hear(*report):
        heard.append(report)

    async with Client(f"{server.url}/mcp/probe", mode=mode) as client:
        await client.call_tool(tool, progress_callback=hear)
    assert heard == [(1, 3, "Step 1"), (2, 3, "Step 2"), (3, 3, "Step 3")]


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ERAS)
async def test_the_official_client_cancels_a_call_and_goes_on(server, mode, tmp_path):
    async with Client(f"{server.url}/mcp/probe", mode=mode) as client:
        with anyio.CancelScope() as scope:

            async def give_up(*report):
                scope.cancel()

            await client.call_tool("linger", {"folder": str(tmp_path)}, progress_callback=give_up)
        await anyio.to_thread.run_sync(eventually, (tmp_path / "cancelled").exists)
        assert (await client.call_tool("give", {"value": "next"})).content[0].text == "next"


def test_in_2026_hanging_up_cancels(server, probe, tmp_path):
    params = {"name": "linger", "arguments": {"folder": str(tmp_path)}, "_meta": {"progressToken": 0}}
    body, headers = probe.request("tools/call", **params)
    with server.http.stream("POST", probe.path, json=body, headers=headers | {"accept": BOTH}) as reply:
        assert next(messages(reply))["params"] == {"progressToken": 0, "progress": 1}
    eventually((tmp_path / "cancelled").exists)


def test_in_2025_neither_hanging_up_nor_another_session_cancels(server, tmp_path):
    session, message = Session(server, "probe"), call("linger", folder=str(tmp_path))
    message["params"]["_meta"] = {"progressToken": "p"}
    with session.stream(message) as heard:
        next(heard)
    Session(server, "probe").post(notification("notifications/cancelled", requestId=message["id"]))
    session.post(notification("notifications/cancelled", requestId=str(message["id"])))
    (tmp_path / "release").touch()
    eventually((tmp_path / "finished").exists)


def test_in_2025_a_cancellation_works_from_another_worker(server, twin, tmp_path):
    session, message = Session(server, "probe"), call("linger", folder=str(tmp_path))
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(session.post, message)
        eventually((tmp_path / "started").exists)
        assert session.post(notification("notifications/cancelled", requestId=message["id"]), twin).status_code == 202
        assert list(messages(reply.result())) == []
    assert (tmp_path / "cancelled").exists()
    assert text_of(session.result(call("give", value="next"))) == "next"
