import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.servers import Server, eventually, text_of, toolpane
from tests.sites.setup import Setup

SOURCE = """
let calls = 0;
export const echo = (payload, context) => ({ payload, context, app: __forge_runtime__.appContext });
export const nothing = () => {};
export const halfEmoji = () => "a😀".slice(0, 2) + "\\\\ud83d";
export function refuse() { throw Object.assign(new Error("No such room."), { name: "ToolError" }); }
export function crash(payload: { given: object }): never {
  throw new RangeError("too far");
}
export function stray() { Promise.reject(new Error("nobody waits")); return "done"; }
export function cyclic() { const a = []; a.push(a); return a; }
export function noisy() { console.log("v1"); process.stdout.write("v2\\n"); return "quiet"; }
export const variables = () => process.env;
export function count() { globalThis.seen = (globalThis.seen ?? 0) + 1; return [++calls, globalThis.seen]; }
export async function who(_, { principal }) {
  await new Promise((go) => setTimeout(go, 5));
  return [principal.accountId, __forge_runtime__.lambdaContext.getRemainingTimeInMillis() > 0];
}
export function loop({ given }) { require("fs").writeFileSync(given.file, `${process.pid}`); for (;;); }
export function report(_, { progress }) { progress(1, 2, "half"); return "whole"; }
"""


@pytest.fixture(scope="module")
def client(start):
    return start(SOURCE)


@pytest.fixture(scope="module")
def folder(script):
    return script(SOURCE, environment={"variables": [{"key": "REGION", "default": "north"}]})


@pytest.fixture(scope="module")
def served(folder, tmp_path_factory):
    setup = Setup(tmp_path_factory.mktemp("data"))
    for site in ("acme", "other"):
        setup.site(site)
        setup.install(folder, site, expose=True)
    people = {"a": "acme", "b": "acme", "c": "other"}
    ids = {name: setup.user(f"{name}@example.com", site) for name, site in people.items()}
    with Server(setup.data, "serve", call_seconds=3) as server:
        server.setup, server.ids = setup, ids
        tokens = {name: setup.token(f"{name}@example.com", site, "scripts") for name, site in people.items()}
        server.run = lambda name, tool, **given: server.client("scripts", tokens[name]).call(f"{tool}_", given=given)
        yield server


def test_a_handler_gets_its_payload_and_context(client):
    got = client.run("echo", room=1).value
    assert got["payload"] == {"given": {"room": 1}, "context": {"cloudId": "local", "moduleKey": "echo_"}}
    assert got["context"]["principal"] == {"accountId": client.user.id}
    assert (got["context"]["user"]["role"], got["app"]["moduleKey"]) == ("member", "echo_")


def test_results_are_what_json_makes_of_them(client):
    assert client.run("nothing").value is None
    assert client.run("halfEmoji").text == "a\ufffd\\ud83d"


@pytest.mark.parametrize(
    ("tool", "logged"),
    [("crash", "too far\n    at crash (src/index.ts:7:9)"), ("stray", "nobody waits"), ("cyclic", "circular")],
)
def test_a_failure_goes_to_the_log_with_its_place_in_the_source(client, caplog, tool, logged):
    reply = client.run(tool)
    assert reply.is_error and "The server's log has more" in reply.text
    assert logged in caplog.text


def test_a_tool_error_goes_to_the_caller(client):
    reply = client.run("refuse")
    assert (reply.is_error, reply.text) == (True, "No such room.")


def test_what_is_printed_goes_to_standard_error(folder, tmp_path):
    run = toolpane(tmp_path, "call", folder, "noisy_")
    assert run.stdout == "quiet\n"
    assert run.stderr.endswith("v1\nv2\n")


def test_what_is_printed_or_thrown_has_no_secret(script, tmp_path):
    folder = script("""
        export function tell() {
          const { KEY, FILE } = process.env;
          console.log("key", KEY, { KEY, FILE }, JSON.stringify([KEY, FILE]), encodeURIComponent(KEY));
          throw new Error(`refused ${KEY}`);
        }
    """)
    secrets = {"app_secret_key": 'hunter2+/"(\\', "app_secret_file": "{\n" + "hunter2 again\n" * 10 + "}"}
    run = toolpane(tmp_path, "call", folder, "tell_", **secrets)
    assert "key [secret] {" in run.stderr and "refused [secret]" in run.stderr
    assert "hunter2" not in run.stdout + run.stderr


def test_node_has_the_variables_and_secrets_of_the_app_and_no_others(served):
    def variables(name):
        found = served.run(name, "variables")["structuredContent"]
        return {key: value for key, value in found.items() if not key.startswith("__CF")}  # macOS adds one

    assert variables("a") == {"REGION": "north"}
    served.setup.secret("scripts", "acme", "API_KEY", "of acme")
    eventually(lambda: variables("a") == {"REGION": "north", "API_KEY": "of acme"})
    assert variables("c") == {"REGION": "north"}


def test_sites_share_neither_modules_nor_globals(served):
    assert [json.loads(text_of(served.run(name, "count"))) for name in "abc"] == [[1, 1], [2, 2], [1, 1]]


def test_concurrent_calls_each_have_their_own_user(served):
    names = "abc" * 10
    with ThreadPoolExecutor(10) as threads:
        replies = threads.map(lambda name: served.run(name, "who")["structuredContent"]["result"], names)
    assert list(replies) == [[served.ids[name], True] for name in names]


def test_a_loop_times_out_alone(served, tmp_path):
    file = tmp_path / "pid"
    with ThreadPoolExecutor() as threads:
        looping = threads.submit(served.run, "a", "loop", file=str(file))
        pid = int(eventually(lambda: file.exists() and file.read_text()))
        assert text_of(served.run("a", "report")) == "whole"
        assert "timed out after 3 seconds" in text_of(looping.result())
    assert not psutil.pid_exists(pid)


def test_progress_reaches_the_client(folder, served):
    client = served.client("scripts", served.setup.token("a@example.com", "acme", "scripts"))
    body, headers = client.request("tools/call", name="report_", arguments={}, _meta={"progressToken": 1})
    stream = served.http.post(
        client.path, json=body, headers=headers | {"accept": "application/json, text/event-stream"}
    )
    assert stream.text.index('"half"') < stream.text.index('"whole"')


def test_a_looping_process_does_not_outlive_a_killed_server(folder, tmp_path):
    file = tmp_path / "pid"
    with Server(tmp_path / "data", "dev", folder) as server, ThreadPoolExecutor() as threads:
        threads.submit(server.client("scripts").call, "loop_", given={"file": str(file)})
        node = psutil.Process(int(eventually(lambda: file.exists() and file.read_text())))
        server.process.kill()
        eventually(lambda: is_gone(node))


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_secret_of_the_store_is_masked_once_it_is_set_or_read(script, tmp_path):
    folder = script("""
        const kvs = (path, body) =>
          __forge_fetch__({ type: "kvs" }, `/api/v1/${path}`, { method: "POST", body: JSON.stringify(body) });
        export async function keep() {
          const value = { token: "hunter2-a", pin: 86420135, more: [JSON.stringify({ key: "hunter2-b" })] };
          await kvs("secret/set", { key: "login", value });
          await kvs("set", { key: "plain", value: "in the open" });
          console.log("login", value, "in the open");
        }
        export async function tell() {
          const { value } = await (await kvs("secret/get", { key: "login" })).json();
          console.log("login", value, JSON.parse(value.more[0]).key);
          throw new Error(`refused ${value.token}`);
        }
    """)
    kept, told = (toolpane(tmp_path, "call", folder, name) for name in ("keep_", "tell_"))
    assert "login {" in kept.stderr and "in the open" in kept.stderr and "refused [secret]" in told.stderr
    for secret in ("hunter2", "86420135"):
        assert secret not in kept.stderr + told.stdout + told.stderr


def test_a_call_ends_only_once_its_use_of_the_store_has(start):
    client = start("""
        const kvs = (path, body) =>
          __forge_fetch__({ type: "kvs" }, `/api/v1/${path}`, { method: "POST", body: JSON.stringify(body) });
        async function save() {
          await (await kvs("get", { key: "a" })).json();
          await kvs("set", { key: "a", value: 1 });
        }
        export function forget() { save(); }
    """)
    assert not client.run("forget").is_error
    assert client.stored() == {"a": 1}
