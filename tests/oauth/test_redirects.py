import pytest
from ada_url import URL
from hypothesis import given
from hypothesis import strategies as st

from toolpane.oauth import redirects


@pytest.mark.parametrize(
    ("registered", "given_uri", "matches"),
    [
        ("http://localhost/cb", "http://localhost:4000/cb", True),
        ("http://127.0.0.1:1/cb", "http://127.0.0.1:65535/cb", True),
        ("http://[::1]:1/cb?a=1", "http://[::1]/cb?a=1", True),
        ("http://127.0.0.1/", "http://127.0.0.1:33418", True),
        ("http://localhost/cb", "http://localhost:4000/other", False),
        ("http://localhost/cb", "http://localhost:99999/cb", False),
        ("http://localhost/cb", "http://localhost.client.example/cb", False),
        ("http://localhost/cb", "http://localhost:1@client.example/cb", False),
        ("https://client.example/cb", "https://client.example/cb", True),
        ("https://client.example/cb", "https://client.example:8443/cb", False),
        ("https://client.example/cb", "https://client.example/cb/", False),
        ("https://client.example/cb", "https://client.example/cb?x=1", False),
        ("cursor://editor/cb", "cursor://editor/cb", True),
        ("cursor://editor/cb", "cursor://other/cb", False),
        ("javascript:alert(1)", "javascript:alert(1)", False),
    ],
)
def test_loopback_matches_on_any_port_and_the_rest_exactly(registered, given_uri, matches):
    assert redirects.is_among(given_uri, [registered]) is matches


PIECES = st.sampled_from(["a.example", "b.example", "localhost", "[::1]", ":81", *"/\\@:?#.\t%[ ", "%2f"])


@given(st.sampled_from(["http://", "https://", "https:", "https:/"]), st.lists(PIECES, max_size=5))
def test_a_browser_goes_to_the_host_that_is_shown(scheme, pieces):
    uri = scheme + "".join(pieces)
    if redirects.is_among(uri, [uri]):
        assert URL(uri).host == redirects.destination(uri)
