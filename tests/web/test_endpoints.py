import pytest

from tests.servers import Server, eventually, write_files
from tests.sites.setup import PASSWORD, Setup

HOOKS = "/v2/workspaces/slug:desk/webhooks/"
PUBLIC = "/sites/north" + HOOKS
MEMBER = "member@example.com"
FILES = {
    "index.yml": "slug: desk",
    "automations/echo.yml": """
        when: {endpoint: 'echo/:id/*rest'}
        output: {params: '{{pathParams}}', query: '{{query}}', body: '{{body}}', headers: '{{headers}}'}
    """,
    "automations/reply.yml": """
        when: {endpoint: true}
        do:
          - set:
              name: $http
              value:
                status: 201
                headers:
                  content-type: '{{query.type}}'
                  x-mine: kept
                  set-cookie: taken=1
                  content-security-policy: default-src * 'unsafe-inline'
                  x-content-type-options: none
        output: '{{query.text}}'
    """,
    "automations/visit.yml": """
        when: {endpoint: true}
        do:
          - set: {name: 'user.visits[]', value: 1}
          - set: {name: 'session.visits[]', value: 1}
          - wait: {timeout: 0}
          - run: {module: secrets, function: get, parameters: {name: a, scope: user}, output: kept}
        output: ['{{user.visits.length}}', '{{session.visits.length}}', '{{kept.error}}', '{{session.id}}']
    """,
    "automations/late.yml": "when: {endpoint: true}\noutput: '{{user.email}}'",
}


@pytest.fixture(scope="module")
def setup(tmp_path_factory):
    setup, folder = Setup(tmp_path_factory.mktemp("data")), write_files(tmp_path_factory.mktemp("desk"), FILES)
    for site in ("north", "south"):
        setup.site(site)
        setup.install(folder, site)
    setup.user(MEMBER, "north", password=PASSWORD)
    setup.expose("desk", "north", "/echo/:id/*rest", "/reply", "/visit", public=True)
    return setup


@pytest.fixture(scope="module")
def server(setup):
    with Server(setup.data, "serve") as server:
        yield server


@pytest.fixture(scope="module")
def bearer(setup):
    return {"authorization": f"Bearer {setup.token(MEMBER, 'north', 'desk')}"}


@pytest.fixture
def signed_in(server, browser):
    with browser.new_context(base_url=server.url) as context:
        context.request.post("/login", form={"email": MEMBER, "password": PASSWORD})
        assert context.cookies()
        yield context.new_page()


def test_an_endpoint_is_off_then_for_members_then_public(setup, server, bearer):
    def statuses():
        requests = [(HOOKS, bearer), (HOOKS, {}), (PUBLIC, {}), ("/sites/south" + HOOKS, {})]
        return [server.http.get(start + "late", headers=headers).status_code for start, headers in requests]

    assert statuses() == [403, 401, 401, 401]
    setup.expose("desk", "north", "/late")
    eventually(lambda: statuses() == [200, 401, 401, 401])
    assert server.http.get("/sites/south" + HOOKS + "late", headers=bearer).status_code == 401
    setup.expose("desk", "north", "/late", public=True)
    eventually(lambda: statuses() == [200, 401, 200, 401])
    assert [server.http.get(start + "late", headers=bearer).json() for start in (HOOKS, PUBLIC)] == [
        MEMBER,
        "anonymous",
    ]


def test_parameters_and_bodies(server, bearer):
    def echo(**request):
        return server.http.post(HOOKS + "echo/a%20b/c/d?q=1", **{"headers": bearer} | request)

    seen = echo(json={"a": [1]}).json()
    assert (seen["params"], seen["query"], seen["body"]) == ({"id": "a b", "rest": "c/d"}, {"q": "1"}, {"a": [1]})
    assert echo(data={"a": "b c"}).json()["body"] == {"a": "b c"}
    assert echo(data={"note": "é"}, files={"f": ("a.png", b"\0\xff", "image/png")}).json()["body"] == {
        "note": "é",
        "f": {"originalname": "a.png", "encoding": "7bit", "mimetype": "image/png", "size": 2, "base64": "AP8="},
    }
    assert "10,000 fields" in echo(data={"a": [""] * 10_001}).json()["error"]
    for kind in ("application/json", "multipart/form-data", "multipart/form-data; boundary=b"):
        assert echo(content=b"{broken", headers=bearer | {"content-type": kind}).status_code == 400
    assert server.http.get(HOOKS + "echo/a", headers=bearer).status_code == 404


def test_the_status_and_headers_are_the_workspaces_but_not_the_origins(server):
    reply = server.http.get(PUBLIC + "reply", params={"type": "text/csv", "text": "a,b"})
    assert (reply.status_code, reply.text, reply.headers["x-mine"]) == (201, "a,b", "kept")
    assert reply.headers["content-type"].startswith("text/csv")
    assert "set-cookie" not in reply.headers


def test_anonymous_callers_keep_and_share_nothing(server, bearer):
    first, second = (server.http.get(PUBLIC + "visit").json() for _ in "12")
    assert first[:3] == second[:3] == [1, 1, "user_required"]
    assert first[3] != second[3]
    first, second = (server.http.get(HOOKS + "visit", headers=bearer).json() for _ in "12")
    assert second == [2, 2, "not_found", first[3]]


@pytest.mark.parametrize("start", [HOOKS, PUBLIC])
def test_our_credentials_never_reach_the_workspace(server, bearer, signed_in, start):
    by_token = server.http.get(start + "echo/a/b", headers=bearer | {"x-theirs": "1"})
    assert by_token.json()["headers"]["x-theirs"] == "1"
    assert bearer["authorization"].split()[1] not in by_token.text
    by_cookie = signed_in.goto(start + "echo/a/b")
    assert by_cookie.status == 200
    assert signed_in.context.cookies()[0]["value"] in by_cookie.request.all_headers()["cookie"]
    assert "cookie" not in by_cookie.json()["headers"]


def test_a_reply_never_runs_as_a_page(signed_in):
    script = "<script>document.documentElement.setAttribute('ran', '')</script>"
    for kind, text in [
        ("text/html", script),
        ("image/svg+xml", f"<svg xmlns='http://www.w3.org/2000/svg'>{script}</svg>"),
        ("application/xhtml+xml", f"<html xmlns='http://www.w3.org/1999/xhtml'>{script}</html>"),
    ]:
        assert signed_in.goto(f"{HOOKS}reply?type={kind.replace('+', '%2B')}&text={text}").status == 201
        seen = "[document.querySelectorAll('script').length, origin, !!document.querySelector('[ran]')]"
        assert signed_in.evaluate(seen) == [1, "null", False]


def test_a_reply_never_runs_as_a_script_of_our_pages(signed_in):
    load = """src => new Promise(done => document.head.append(Object.assign(document.createElement('script'),
        {src, type: src.includes('static') ? 'module' : '', onload: () => done(true), onerror: () => done(false)})))"""
    signed_in.goto("/asks")
    assert signed_in.evaluate(load, "/static/ask/element.js")
    for kind in ("text/javascript", "text/plain,application/ECMAScript", "application/json", "text/html", ""):
        assert not signed_in.evaluate(load, f"{HOOKS}reply?type={kind}&text=window.ran=1")
    assert signed_in.evaluate("window.ran") is None
