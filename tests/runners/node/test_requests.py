import pytest

from tests.loopback import service
from tests.servers import eventually

SOURCE = """
export async function platform({ given: { target, path, body } }) {
  const reply = await __forge_fetch__(target, path, { method: "POST", body: JSON.stringify(body) });
  return { status: reply.status, body: reply.status === 204 ? null : await reply.json() };
}
export async function get({ given: { url, init } }) {
  const reply = await fetch(url, init);
  return [reply.status, reply.headers.get("x-seen"), [...new Uint8Array(await reply.arrayBuffer())]];
}
export async function upload({ given: { url } }) {
  const body = new FormData();
  body.append("note", "hello");
  return (await fetch(url, { method: "post", body })).status;
}
export const aborted = ({ given: { url } }) => fetch(url, { signal: AbortSignal.abort() }).catch((error) => error.name);
export function unawaited() {
  __forge_fetch__({ type: "kvs" }, "/api/v1/set", { method: "POST", body: '{"key": "late", "value": 1}' });
}
export async function wrapped() {
  await __forge_fetch__({ type: "fpp", provider: "user", remote: "jira" }, "/").catch(() => { throw Error("oops"); });
}
"""


@pytest.fixture(scope="module")
def outside():
    with service(lambda _: (200, {}, b"")) as unlisted:

        def answer(request):
            moved = {"/here": "/bytes", "/away": unlisted.url}.get(request.path)
            return (302, {"location": moved}, b"") if moved else (200, {"x-seen": request.command}, b"\0\xff")

        with service(answer) as listed:
            yield listed, unlisted


@pytest.fixture(scope="module")
def client(start, outside):
    return start(SOURCE, permissions={"external": {"fetch": {"backend": [outside[0].url]}}})


@pytest.fixture
def kvs(client):
    def kvs(path, body):
        reply = client.run("platform", target={"type": "kvs"}, path=f"/api/v1/{path}", body=body)
        return reply.text if reply.is_error else reply.value["body"]

    return kvs


def test_values_are_those_of_the_python_store(client, kvs):
    client.store("from python", {"a": None})
    assert kvs("get", {"key": "from python"}) == {"key": "from python", "value": {"a": None}}
    assert kvs("set", {"key": "from node", "value": [1]}) is None
    assert kvs("delete", {"key": "from python"}) is None
    assert client.stored("from") == {"from node": [1]}
    assert kvs("get", {"key": "from python"})["code"] == "KEY_NOT_FOUND"


@pytest.mark.parametrize("kind", ["", "secret/"])
def test_the_options_of_set(kvs, kind):
    def put(value, **options):
        return kvs(f"{kind}set", {"key": "once", "value": value, "options": options})

    assert put(1, keyPolicy="FAIL_IF_EXISTS") is None
    assert put(2, keyPolicy="FAIL_IF_EXISTS")["code"] == "KEY_ALREADY_EXISTS"
    assert put(3, returnValue="PREVIOUS", ttl={"value": 1, "unit": "HOURS"})["value"] == 1
    assert put(4, returnValue="LATEST", ttl={"value": 0.01, "unit": "SECONDS"})["value"] == 4
    eventually(lambda: kvs(f"{kind}get", {"key": "once"}).get("code") == "KEY_NOT_FOUND")


def test_secrets_are_apart_from_values(client, kvs):
    kvs("secret/set", {"key": "token", "value": {"a": 1}})
    assert (kvs("secret/get", {"key": "token"})["value"], client.stored("token")) == ({"a": 1}, {})
    kvs("secret/delete", {"key": "token"})
    assert kvs("secret/get", {"key": "token"})["code"] == "KEY_NOT_FOUND"


def test_batches_and_pages(kvs):
    keys = [f"page:{n:02}" for n in range(12)]
    stored = kvs("batch/set", [{"key": key, "value": 0} for key in [*keys, ""]])
    assert (len(stored["successfulKeys"]), [each["key"] for each in stored["failedKeys"]]) == (12, [""])
    query = {"where": [{"property": "key", "condition": "BEGINS_WITH", "values": ["page:"]}]}
    first = kvs("query", query)
    last = kvs("query", query | {"after": first["cursor"]})
    assert [each["key"] for each in first["data"] + last["data"]] == keys
    assert (len(first["data"]), "cursor" in last) == (10, False)
    kvs("batch/delete", [{"key": keys[0]}])
    got = kvs("batch/get", [{"key": key} for key in keys[:2]])
    assert got["successfulKeys"] == [{"key": keys[1], "value": 0}]
    assert got["failedKeys"][0]["error"]["code"] == "KEY_NOT_FOUND"
    assert kvs("query", {"limit": 101})["code"] == "BAD_REQUEST"


def test_a_transaction_is_all_or_nothing(client, kvs):
    client.store("t:old", 1)
    assert "storage key" in kvs("transaction", {"set": [{"key": "t:new", "value": 2}], "delete": [{"key": ""}]})
    assert client.stored("t:") == {"t:old": 1}
    kvs("transaction", {"set": [{"key": "t:new", "value": 2}], "delete": [{"key": "t:old"}]})
    assert client.stored("t:") == {"t:new": 2}


def test_a_write_that_is_not_awaited_is_kept(client):
    client.run("unawaited")
    eventually(lambda: client.stored("late"))


@pytest.mark.parametrize(
    ("target", "path", "body", "name"),
    [
        ({"type": "kvs"}, "/api/v1/entity/get", {}, "custom entities"),
        ({"type": "kvs"}, "/api/v1/batch/set", [{"key": "a", "entityName": "b"}], "custom entities"),
        ({"type": "sql"}, "/api/v1/execute", {}, "Forge SQL"),
        ({"type": "fpp", "remote": "stargate"}, "/forge/entities/graphql", {}, "use `@forge/kvs`"),
        ({"type": "fpp", "remote": "stargate"}, "/webhook/queue/publish/a", {}, "queues"),
        ({"type": "fpp", "remote": "jira", "provider": "user", "accountId": "b"}, "/", {}, "only as the person"),
    ],
)
def test_what_is_not_served_fails_with_its_name(client, target, path, body, name):
    reply = client.run("platform", target=target, path=path, body=body)
    assert reply.is_error and name in reply.text


def test_where_to_connect_is_told_though_the_handler_wraps_the_error(client):
    assert "TOOLPANE_PRODUCT_JIRA_URL" in client.run("wrapped").text


def test_fetch_carries_bytes_forms_and_redirects(client, outside):
    listed = outside[0]
    assert client.run("get", url=f"{listed.url}/here", init={}).value == [200, "GET", [0, 255]]
    assert client.run("get", url=f"{listed.url}/here", init={"redirect": "manual"}).value[0] == 302
    assert client.run("aborted", url=listed.url).text == "AbortError"
    assert client.run("upload", url=listed.url).value == 200
    sent = listed.requests[-1]
    assert sent.headers["content-type"].partition("boundary=")[2].encode() in sent.body


def test_fetch_keeps_to_the_manifest_after_a_redirect_too(client, outside):
    listed, unlisted = outside
    for url in (unlisted.url, f"{listed.url}/away"):
        assert f"may not fetch from {unlisted.url}" in client.run("get", url=url, init={}).text
    assert unlisted.requests == []
