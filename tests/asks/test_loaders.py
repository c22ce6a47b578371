from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect


def outcome(client, ask):
    while (state := client.wait(ask))["status"] == "pending":
        pass
    return state["action"]["name"], state["dataModel"]


def test_many_waiters_share_one_poll_and_get_its_last_response(dev):
    client = dev.client("office")
    ask = client.ask("loader", poll="/tools/job?name=shared&polls=2")
    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(lambda _: outcome(client, ask), range(8)))
    assert outcomes == [("ready", {"__loader_job": {"done": True, "progress": 100, "message": "Step 2"}})] * 8
    assert client.call("job", name="shared", polls=2)["structuredContent"]["message"] == "Step 3"


def test_a_loader_polls_its_workspaces_endpoint_as_the_caller(dev):
    client = dev.client("office-workspace")
    ask = client.ask("loader", poll="/v2/workspaces/slug:office-workspace/webhooks/jobs/a%20b?full=1")
    response = {"done": True, "id": "a b", "query": {"full": "1"}, "body": {}, "who": "you@localhost"}
    assert outcome(client, ask) == ("ready", {"__loader_job": response})


def test_any_other_poll_fails_three_times_and_then_fires_the_error_action(dev):
    client = dev.client("office")
    causes = {
        "/tools/count": "only a tool that reads",
        "/tools/loader?timeout=5": "waits for a person",
        "/tools/wait_for_answer?id=1": "has no tool",
        "/tools/echo?value=text": "must be answered with an object",
        "/healthz": "only its own app",
        "//example.test/tools/job": "only its own app",
        "/v2/workspaces/slug:office-workspace/webhooks/jobs/1": "only its own app",
    }
    with ThreadPoolExecutor(len(causes)) as pool:
        outcomes = pool.map(lambda poll: outcome(client, client.ask("loader", poll=poll)), causes)
    for cause, (action, data_model) in zip(causes.values(), outcomes, strict=True):
        assert action == "ready_error" and cause in data_model["__loader_job_error"]


def test_no_client_can_fire_a_loader(dev):
    ask = dev.client("office").ask("loader", timeout=600)
    assert dev.http.post(f"/asks/{ask['id']}/answer", json={"componentId": "job"}).status_code == 400


def test_the_page_follows_the_polls(dev, page):
    page.goto(dev.client("office").ask("loader", poll="/tools/job?name=watched&polls=3")["url"])
    expect(page.get_by_text("Step 2")).to_be_visible()
    expect(page.get_by_text("Its loader finished.")).to_be_visible()


def test_the_clock_is_the_servers_so_a_reload_does_not_restart_it(dev, page):
    client = dev.client("office")
    ask = client.ask("loader", timeout=1.5)
    page.goto(ask["url"])
    page.reload()
    assert outcome(client, ask) == ("ready", {})
    assert dev.http.get(f"/asks/{ask['id']}/view").json()["loaders"]["job"]["elapsed"] == pytest.approx(1.5)
