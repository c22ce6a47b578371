import socket

import pytest

from tests.servers import toolpane
from toolpane.cli import serve
from toolpane.errors import Refused


@pytest.mark.parametrize("options", [["--public-url", "http://tools.example.com"], ["--host", "0.0.0.0"]])
def test_plain_http_off_loopback_stops_the_start(tmp_path, options):
    # The port is taken, so that no server starts even if the check fails.
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = toolpane(tmp_path, "serve", "--port", taken.getsockname()[1], *options)
    assert done.returncode == 1 and "TOOLPANE_PUBLIC_URL" in done.stderr and "https://" in done.stderr


@pytest.mark.parametrize(
    ("url", "host"),
    [("http://localhost.example.com", "::1"), ("http://127.0.0.1.example.com", "::1"), ("", "::"), ("", "")],
)
def test_only_loopback_passes_for_loopback(url, host):
    with pytest.raises(Refused):
        serve.require_https(url, host, 8000)


def test_a_proxy_a_container_and_a_laptop_may_start():
    for url in ("https://tools.example.com", "http://localhost:8000/", "http://[::1]"):
        serve.require_https(url, "0.0.0.0", 8000)
    for host in ("127.0.0.1", "localhost", "::1"):
        serve.require_https("", host, 8000)
