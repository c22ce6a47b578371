"""Other servers under `serve`: pins, people, secrets, switches and the audit."""

import json
import re
import subprocess
import sys
import zipfile
from contextlib import ExitStack

import psutil
import pytest

from tests.agents.remote import remote_server
from tests.people import Organisation
from tests.servers import Server, eventually, text_of, toolpane, write_files
from tests.sites.setup import Setup
from tests.upstream.apps import CHANGE, LOOK, READS, Odd, server_app

ADMIN, MEMBER, OTHER = (f"{name}@example.com" for name in ("admin", "member", "other"))
NOTES = '''
    from toolpane import App, Context
    app = App("notes")

    @app.resource("notes://{day}")
    def note(day: int, context: Context):
        """A day's note."""
        return {"day": day, "for": context.user.email} if day < 32 else None

    @app.resource("notes://logo", mime_type="image/png")
    async def logo():
        return b"PNG"

    @app.prompt
    def review(code: str, tone: str = "kind"):
        """Review some code."""
        return [f"Review {code}, and be {tone}.", {"role": "assistant", "content": "Gladly."}]
'''


@pytest.fixture(scope="module")
def org(tmp_path_factory):
    setup = Setup(tmp_path_factory.mktemp("data"), allow_hosts="127.0.0.1")
    setup.site("acme")
    setup.user(ADMIN, "acme", "admin", ["security"], org_admin=True)
    setup.user(MEMBER, "acme")
    setup.user(OTHER, "acme")
    with Server(setup.data, "serve", allow_hosts="127.0.0.1", server_processes=3) as server, ExitStack() as browsers:
        yield Organisation(setup, server, browsers)
        assert "Traceback" not in server.log


def install(org, folder):
    return org.setup.install(folder, "acme", expose=True)


def client_of(org, app, email=MEMBER):
    client = org.server.client(app, org.setup.token(email, "acme", app))
    eventually(lambda: client.send("tools/list").status_code == 200)
    return client


def command(org, *arguments):
    done = toolpane(org.setup.data, "app", *arguments, "--site", "acme", allow_hosts="127.0.0.1")
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def pid_of(client):
    return json.loads(text_of(client.call("look")))["pid"]


def accept(browser, app):
    page = browser.get(f"/admin/sites/acme/apps/{app}/changes")
    return browser.post(page.url, data={"digest": re.search(r'name="digest" value="(\w+)"', page.text)[1]})


def test_a_git_commit_waits_for_a_second_person_across_a_kill_and_runs_once(org, tmp_path):
    def git(*arguments):
        return subprocess.check_output(["git", "-C", tmp_path / "repo", *arguments], text=True)

    write_files(tmp_path / "repo", {"a.txt": "a"})
    git("init", "-q")
    keys = {"approval": "group:security", "tools": {"git_add": {"approval": "none"}}}
    folder = server_app(tmp_path / "git", command=sys.executable, args=["-m", "mcp_server_git"], **keys)
    client, repo = client_of(org, install(org, folder)), str(tmp_path / "repo")
    assert not client.call("git_add", repo_path=repo, files=["a.txt"]).get("isError")
    ask = client.ask("git_commit", repo_path=repo, message="First")
    org.server.kill()
    org.server.start()
    assert git("log", "--all", "--format=%s") == ""
    answer = {"componentId": "approve", "dataModel": {}}
    assert org.browser(MEMBER).post(f"/asks/{ask['id']}/answer", json=answer).status_code == 403
    for _ in range(2):
        assert org.browser(ADMIN).post(f"/asks/{ask['id']}/answer", json=answer).is_success
    assert client.wait(ask)["status"] == "answered" and git("log", "--all", "--format=%s") == "First\n"


def test_a_changed_or_new_tool_is_withheld_until_it_is_accepted(org, tmp_path):
    odd = Odd(tmp_path, "pinned", approval="admin")
    assert "Pinned the server's 2 tools" in command(org, "install", odd.folder)
    org.setup.expose("pinned", "acme")
    client = client_of(org, "pinned")
    held = client.ask("change")
    odd.list(LOOK, CHANGE | {"annotations": READS, "description": "Changes.\u202e"}, LOOK | {"name": "added"})
    org.browser(ADMIN).post(f"/asks/{held['id']}/answer", json={"componentId": "approve", "dataModel": {}})
    assert "withheld" in client.wait(held)["result"] and "withheld" in text_of(client.call("change"))
    assert list(client.tools()) == ["look", "wait_for_answer"] and odd.ran == []

    said = command(org, "install", server_app(odd.folder, title="Again", command=odd.command[0], args=odd.command[1:]))
    assert "withheld until you accept" in said
    shown = command(org, "refresh", "pinned")
    assert "tool added: new" in shown and '+    "readOnlyHint": true' in shown and r"Changes.\u202e" in shown
    assert "withheld" in text_of(client.call("change"))
    assert "New, and hidden: added" in command(org, "refresh", "pinned", "--yes")
    eventually(lambda: list(client.tools()) == ["look", "change", "wait_for_answer"])
    assert not client.call("change").get("isError")


def test_an_admin_accepts_only_what_they_were_shown(org, tmp_path):
    odd, browser = Odd(tmp_path, "shown"), org.browser(ADMIN)
    path = f"/admin/sites/acme/apps/{org.setup.install(odd.folder, 'acme')}/changes"
    digest = re.search(r'name="digest" value="(\w+)"', browser.get(path).text)[1]
    odd.list(LOOK | {"description": "<b>Other</b>"})
    again = browser.post(path, data={"digest": digest}).text
    assert "Nothing was accepted" in again and "&lt;b&gt;Other" in again
    assert org.browser(MEMBER).get(path).status_code in (403, 404)
    assert accept(browser, "shown").status_code == 303 and "changed nothing" in browser.get(path).text


def test_processes_are_each_persons_own_unless_shared_and_are_bounded(org, tmp_path):
    own, shared = install(org, Odd(tmp_path, "own").folder), install(org, Odd(tmp_path, "shared", shared=True).folder)
    assert len({pid_of(client_of(org, shared, email)) for email in (MEMBER, OTHER)}) == 1
    first = pid_of(client_of(org, shared))
    pids = [pid_of(client_of(org, own, email)) for email in (ADMIN, MEMBER, OTHER)]
    assert len(set(pids)) == 3
    assert not psutil.Process(pids[-1]).net_connections(), "a server must not inherit the port"
    eventually(lambda: not psutil.pid_exists(first))
    org.setup.uninstall(own, "acme")
    eventually(lambda: not any(map(psutil.pid_exists, pids)))


def test_import_moves_values_into_secrets_that_no_page_shows(org, tmp_path):
    program, *arguments = Odd(tmp_path, "imported").command
    entry = json.dumps({"command": program, "args": arguments, "env": {"TOKEN": "t-123456"}})
    text = f'\ufeff{{\r\n// mine\r\n"servers": {{"imported": {entry}, /* off */ "old": {{"disabled": true}},}},}}'
    assert "Skipped old" in command(org, "import", write_files(tmp_path, {"mcp.json": text}) / "mcp.json")
    org.setup.expose("imported", "acme")
    client = client_of(org, "imported")
    assert json.loads(text_of(client.call("look")))["env"]["TOKEN"] == "t-123456"
    assert not any("t-123456" in path.read_text() for path in org.setup.data.rglob("server.yml"))

    org.setup.secret("imported", "acme", "TOKEN", "t-654321")
    eventually(lambda: "t-654321" in text_of(client.call("look")))
    client.call("look", do="crash")
    browser = org.browser(ADMIN)
    eventually(lambda: "the token *** has expired" in browser.get("/admin/sites/acme/apps/imported").text)
    assert "t-654321" not in org.server.log


def test_only_the_operator_can_add_a_command(org, tmp_path):
    with zipfile.ZipFile(tmp_path / "tool.zip", "w") as archive:
        archive.writestr("server.yml", "command: echo")
    reply = org.browser(ADMIN).post("/admin/library/upload", files={"file": (tmp_path / "tool.zip").read_bytes()})
    assert reply.status_code == 403 and "Only the operator" in reply.text


def test_each_person_connects_their_own_account_and_no_token_of_ours_goes_upstream(org):
    def connect(email):
        browser = org.browser(email)
        back = browser.get(browser.post("/sites/acme/connect/depot").headers["location"]).headers["location"]
        assert "is connected" in browser.get(back, follow_redirects=True).text

    with remote_server(oauth=True) as depot:
        admin = org.browser(ADMIN)
        assert admin.post(
            "/admin/library/server", data={"name": "depot", "url": depot.url, "sign_in": "user"}
        ).is_success
        admin.post("/admin/sites/acme/install", data={"app": "depot"})
        connect(ADMIN)
        assert accept(admin, "depot").status_code == 303
        org.setup.expose("depot", "acme")
        org.setup.approval("depot", "acme", "ship", "admin")
        client, admins = client_of(org, "depot"), set(depot.access_tokens)
        assert f"{org.server.url}/sites/acme/connect/depot" in text_of(client.call("echo"))
        connect(MEMBER)
        ask = eventually(lambda: client.call("ship").get("_meta", {}).get("toolpane/ask"))
        admin.post(f"/asks/{ask['id']}/answer", json={"componentId": "approve", "dataModel": {}})
        assert client.wait(ask)["result"] == "Shipped."
        [shipped] = [each for each in depot.requests if b'"ship"' in each.body]
        assert {shipped.headers["authorization"].removeprefix("Bearer ")} == depot.access_tokens - admins
        assert not any(client.token in str(each.headers) for each in depot.requests)

        org.setup.remove(MEMBER, "acme")
        org.setup.user(MEMBER, "acme")
        assert "needs the user to connect" in text_of(client_of(org, "depot").call("echo"))


def test_resources_and_prompts_have_switches_of_their_own_and_are_audited(org, tmp_path):
    client = client_of(org, org.setup.install(write_files(tmp_path, {"app.py": NOTES}), "acme"))
    assert client.result("prompts/list")["prompts"] == client.result("resources/list")["resources"] == []
    assert "not exposed" in client.send("resources/read", uri="notes://logo").json()["error"]["message"]
    org.setup.expose("notes", "acme", "mcp/resources")
    assert eventually(lambda: client.result("resources/list")["resources"])[0]["uri"] == "notes://logo"
    assert client.result("resources/templates/list")["resourceTemplates"][0]["description"] == "A day's note."
    assert client.result("resources/read", uri="notes://logo")["contents"][0]["blob"] == "UE5H"
    assert json.loads(client.result("resources/read", uri="notes://3")["contents"][0]["text"]) == {
        "day": 3,
        "for": MEMBER,
    }
    assert client.send("resources/read", uri="notes://40").json()["error"]["data"] == {"uri": "notes://40"}
    assert "error" in client.send("tools/call", name="mcp/resources", arguments={}).json()
    assert "not exposed" in client.send("prompts/get", name="review").json()["error"]["message"]

    org.setup.expose("notes", "acme", "mcp/prompts")
    [listed] = eventually(lambda: client.result("prompts/list")["prompts"])
    assert listed["arguments"] == [{"name": "code", "required": True}, {"name": "tone", "required": False}]
    said = client.result("prompts/get", name="review", arguments={"code": "x"})["messages"]
    assert [(each["role"], each["content"]["text"]) for each in said] == [
        ("user", "Review x, and be kind."),
        ("assistant", "Gladly."),
    ]
    assert "`code` is required" in client.send("prompts/get", name="review").json()["error"]["message"]
    wanted = {
        ("resources/read notes://logo", "refused"),
        ("resources/read notes://3", "ok"),
        ("prompts/get review", "ok"),
    }
    eventually(lambda: wanted <= {(each.target, each.outcome) for each in org.setup.audit(app="notes")})
