import pytest

from toolpane.errors import Refused

MANIFEST = """
    modules: {rovo:mcp: [{key: shop, name: Shop, tools: []}]}
    remotes: [{key: mine, baseUrl: "https://remote.example:8443/api"}]
    permissions:
      external:
        fetch:
          backend: [bare.example, "*.wide.example", {address: "http://plain.example/v1"}, {remote: mine}]
"""


@pytest.mark.parametrize(
    "url",
    [
        "https://BARE.example:443/a",
        "https://a.b.wide.example",
        "http://plain.example/v2",
        "https://remote.example:8443",
    ],
)
def test_a_listed_origin_is_allowed(load_files, url):
    app, problems = load_files({"manifest.yml": MANIFEST})
    assert (app.egress.check(url), problems) == (None, [])


@pytest.mark.parametrize(
    "url",
    [
        *("http://bare.example", "https://bare.example:8443", "https://a.bare.example", "https://wide.example"),
        *("https://notwide.example", "https://bare.example@other.example", "/path", "https://bare.example:port"),
    ],
)
def test_any_other_is_refused(load_files, url):
    with pytest.raises(Refused):
        load_files({"manifest.yml": MANIFEST})[0].egress.check(url)


def test_a_star_allows_all(load_files):
    assert load_files({"manifest.yml": MANIFEST.replace("bare.example", '"*"')})[0].egress is None
