import json
from base64 import b64encode

from tests.loopback import service
from tests.servers import Server, eventually, text_of, toolpane
from tests.sites.setup import Setup
from toolpane.testing import person

TOKEN = 'tok-9f8e7d6c5b4a/"quoted"'
LEAK = """
    arguments: {pin: {type: string, secret: true}}
    do:
      - set: {name: copy, value: {'{{secret.api-token}}': 'Bearer {{config.api.token}}', pin: '{{arguments.pin}}'}}
      - set: {name: coded, value: '{% base64("me:{{secret.api-token}}") %}'}
      - fetch: {url: '{{arguments.url}}', query: {k: '{{config.api.token}}', text: '{{arguments.text}}'}, output: echo}
      - emit: {event: seen, payload: {token: '{{secret.api-token}}'}}
      - Custom Code.run:
          parameters: {token: '{{secret.api-token}}'}
          code: |
            print(token)
            int(token)
"""
HEAR = """
    when: {events: [seen]}
    do: [wait: {oneOf: [event: seen], timeout: 0}, runWorkflow: {workflow: '{{payload.token}}'}]
"""
CONFIG = {"api": {"token": "{{secret.api-token}}"}}


def echo(request):
    return 200, {}, request.path.encode()


def test_a_trace_shows_each_step_and_no_secret(workspace, tmp_path):
    folder = workspace(config=CONFIG, leak=LEAK, hear=HEAR)
    with service(echo) as outside:
        arguments = json.dumps({"url": outside.url, "pin": "pin-4321", "text": "{{secret.api-token}}"})
        done = toolpane(
            tmp_path / "data", "call", folder, "leak", "--trace", "--args", arguments, app_secret_api_token=TOKEN
        )
    assert outside.requests[0].path == "/?k=tok-9f8e7d6c5b4a%2F%22quoted%22&text=%7B%7Bsecret.api-token%7D%7D"
    assert 'leak.yml:3: set\n    copy = {"[secret]":"Bearer [secret]","pin":"[secret]"}' in done.stderr
    assert 'leak.yml:5: fetch\n    echo = "/?k=[secret]' in done.stderr
    assert 'print = "[secret]\\n"' in done.stderr
    assert "leak.yml:7: `Custom Code.run`: `code` failed on line 2 of its code: ValueError" in done.stdout
    for hidden in ("9f8e7d", "4321", b64encode(f"me:{TOKEN}".encode()).decode()):
        assert hidden not in done.stdout + done.stderr


def test_a_server_keeps_no_secret_in_the_clear(workspace, tmp_path):
    setup = Setup(tmp_path / "data")
    setup.site("north")
    setup.user("member@example.com", "north")
    folder = workspace(config=CONFIG, leak=LEAK, hear=HEAR, other="output: ['{{secret.other}}']")
    setup.install(folder, "north", expose=True)
    setup.secret("shop", "north", "api-token", TOKEN)
    with service(echo) as outside, service(echo) as unlisted:
        with Server(setup.data, "serve", allow_hosts=outside.host, app_secret_other="only for dev") as server:
            client = server.client("shop", setup.token("member@example.com", "north", "shop"))
            assert client.call("leak", url=outside.url)["isError"]
            assert client.call("leak", url=unlisted.url)["isError"]
            assert text_of(client.call("other")) == "[null]"
            eventually(lambda: "no automation `[secret]`" in server.log)
        assert ("9f8e7d" in outside.requests[0].path, unlisted.requests) == (True, [])
    assert [file.name for file in setup.data.iterdir() if file.is_file() and b"9f8e7d" in file.read_bytes()] == []


def test_the_secrets_module(shop):
    source = """
        do:
          - run: {module: secrets, function: %s, parameters: '{{arguments}}', output: output}
          - conditions:
              '{{arguments.url}} && !{{output.error}}':
                - fetch: {url: '{{arguments.url}}', headers: {a: 'Key {{output}}', b: '{{arguments.old}}'}}
    """
    client = shop(**{name: source % name for name in ("get", "set", "delete")})
    mine, ours = {"name": "key", "scope": "user"}, {"name": "key", "scope": "workspace"}
    old = client.call("set", **mine, value="mine").value
    client.call("set", **ours, value="ours")
    with service(echo) as outside:
        assert client.call("get", **mine, url=outside.url, old=old).value.startswith("$secret:")
        client.user = person("manager@example.com")
        assert client.call("get", **mine).value == {"error": "not_found"}
        client.call("get", **ours, url=outside.url)
    assert [(each.headers["a"], each.headers["b"]) for each in outside.requests] == [
        ("Key mine", old),
        ("Key ours", None),
    ]
    assert [client.call("delete", **ours).value for _ in "12"] == [{"deleted": True}, {"error": "not_found"}]
    client.call("set", **ours, value="brief", ttl=0.05)
    eventually(lambda: client.call("get", **ours).value == {"error": "not_found"})


def test_an_error_that_the_workspace_writes_is_masked(shop, monkeypatch):
    monkeypatch.setenv("TOOLPANE_APP_SECRET_KEY", TOKEN)
    client = shop(main="output: {isError: true, content: [{type: text, text: 'Refused {{secret.key}}'}]}")
    assert client.call("main").text == "Refused [secret]"
