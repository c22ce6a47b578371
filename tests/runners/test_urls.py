import json
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.loopback import service
from tests.servers import eventually

TEXT, ENCODED = "a/b?c=1&d#e 5%", "a%2Fb%3Fc%3D1%26d%23e%205%25"


@pytest.fixture(scope="module")
def outside():
    with service(lambda request: (200, {}, request.path.encode())) as server:
        yield server


def put(name, value):
    return {"set": {"name": name, "value": value}}


@pytest.fixture
def fetching(shop, outside):
    """A function that gives the path which the server saw, or the error, for the value `x`."""

    def write(url, *before):
        steps = [put("x", "{{arguments.x}}"), *before, {"fetch": {"url": url, "output": "output"}}]
        config = {"base": outside.url, "api": outside.url + "/v1", "prefix": "v2/shop"}
        api = json.dumps({"do": [{"fetch": {"url": "{{config.base}}/{{path}}", "output": "output"}}]})
        client = shop(config=config, get=json.dumps({"do": steps}), api=api)
        return lambda x: client.call("get", x=x).text

    return write


@pytest.mark.parametrize(
    ("url", "before", "path"),
    [
        ("{{config.base}}/items/{{x}}/notes", [], "/items/X/notes"),
        ("{{config.base}}/items?q={{x}}&all=0", [], "/items?q=X&all=0"),
        ("{{config.base}}/{{config.prefix}}/{{x}}", [], "/v2/shop/X"),
        ("{{base}}{{x}}", [put("base", "{{config.base}}/items/")], "/items/X"),
        ("{{url}}", [put("url", "{{config.base}}/items/{{x}}")], "/items/X"),
        ("{{url}}&b={{x}}", [put("url", "{{config.base}}/?a={{x}}")], "/?a=X&b=X"),
        ("{% {{config.base}} + '/items/' + {{x}} %}", [], "/items/X"),
        ("{{config.base}}{{path}}", [put("path", "/items/{{x}}")], "/items/X"),
        ("{{config.base}}/{{a.path}}/{{x}}", [put("a", {"path": "v3/items"})], "/v3/items/X"),
        ("{{config.base}}/{{a}}/{{x}}", [put("a", "{{config.prefix}}")], "/v2/shop/X"),
    ],
)
def test_a_value_stays_text_wherever_the_url_is_put_together(fetching, url, before, path):
    assert fetching(url, *before)(TEXT) == path.replace("X", ENCODED)


@pytest.mark.parametrize("waits", [True, False])
def test_a_path_may_be_passed_to_another_automation(fetching, outside, waits):
    call = {"runWorkflow": {"workflow": "api", "parameters": {"path": f"{waits}/{{{{x}}}}"}, "wait": waits}}
    fetching("{{config.base}}", call)(TEXT)
    eventually(lambda: f"/{waits}/{ENCODED}" in [each.path for each in outside.requests])


@pytest.mark.parametrize(
    ("url", "value", "path"),
    [
        ("{{x}}", "BASE/a/b?c=d%20e&f", "/a/b?c=d%20e&f"),
        ("{{x}}/items", "BASE/v1", "/v1/items"),
        ("{{config.api}}{{x}}", "/items?page=2", "/v1/items?page=2"),
        ("{{config.base}}/items/{{x}}", "caf%C3%A9%2F1", "/items/caf%C3%A9%2F1"),
        ("{{config.base}}/?q={{x}}", "a+b%26c", "/?q=a+b%26c"),
        ("{{config.base}}/?q={{x}}", "C++", "/?q=C%2B%2B"),
        ("{{config.base}}/?q={{x}}", "a=1&b=%20", "/?q=a%3D1%26b%3D%2520"),
        ("{{config.base}}/?{{x}}", "a=1&b=c+d", "/?a=1&b=c+d"),
        ("{{config.base}}/?{% URLSearchParams({{x}}).asString %}", {"a": "b c", "d": "&"}, "/?a=b+c&d=%26"),
        ("{{config.base}}/copy{% URL({{x}}).pathname %}", "BASE/a/b", "/copy/a/b"),
        ("{{config.base}}/item{{x}}", "/1", "/item%2F1"),
        ("http://{{x}}/items", "HOST", "/items"),
    ],
)
def test_urls_and_encoded_values_in_variables(fetching, outside, url, value, path):
    if isinstance(value, str):
        value = value.replace("BASE", outside.url).replace("HOST", outside.url.removeprefix("http://"))
    assert fetching(url)(value) == path


def test_a_value_cannot_end_or_extend_the_host(fetching, outside, caplog):
    host = outside.url.removeprefix("http://")
    assert fetching("http://user:{{x}}@" + host + "/items")("a/b@c") == "/items"
    for url, value in [
        ("http://" + host[:-1] + "{{x}}?to=manager@example.com", host[-1]),
        ("http://{{x}}.shop/items", host + "/"),
        ("{{config.base}}{{x}}", "@" + host),
    ]:
        caplog.clear()
        assert "failed" in fetching(url)(value) and "would change the host" in caplog.text


def test_the_server_reads_back_any_text(fetching):
    get = fetching("{{config.base}}/items/n{{x}}/notes?q={{x}}&all=0")

    @settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
    @given(st.text("/?&#=+%;\\@: \né😀z", min_size=1))
    def check(text):
        seen = urlsplit(get(text))
        assert list(map(unquote, seen.path.split("/"))) == ["", "items", f"n{text}", "notes"]
        assert parse_qsl(seen.query) == [("q", text), ("all", "0")]

    check()
