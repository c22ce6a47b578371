import posixpath
from contextlib import suppress
from urllib.parse import unquote

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolpane.egress.paths import base_url, under
from toolpane.errors import Refused

BASE = "https://example.com/jira"
PIECES = ["/", "\\", ".", "..", "%2e", "%2E", "%2f", "%5c", "%25", "2e", "?", "#", ";", "@", ":", "a", "http", " "]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_no_path_leaves_the_base_however_a_server_reads_it(path):
    with suppress(Refused):
        url = httpx2.URL(under(BASE, path))
        read = unquote(unquote(url.raw_path.decode().partition("?")[0])).replace("\\", "/")
        assert url.host == "example.com"
        assert (posixpath.normpath(read) + "/").startswith("/jira/")


@pytest.mark.parametrize("path", ["/../a", "a/%2e%2e/b", "/..;/a", "/..\\a", "//a.example", "https://a.example", "/\n"])
def test_a_way_out_is_refused(path):
    with pytest.raises(Refused, match="must stay under"):
        under(BASE, path)


@pytest.mark.parametrize("path", ["/rest/a..b/c", "/search?jql=../x&next=https://a.example", "/compare/v1...v2"])
def test_ordinary_paths_are_kept(path):
    assert under(BASE, path) == under(BASE, path[1:]) == BASE + path


def test_a_base_url_is_plain():
    assert base_url("HTTPS://Example.com:443/jira/") == BASE
    assert not any(
        map(base_url, ["example.com", "ftp://example.com", "https://a:b@example.com", f"{BASE}?", f"{BASE}#"])
    )
