"""The official conformance suite, through Toolpane to a server on the official SDK."""

import sys

import pytest

from tests.mcp.test_conformance import SCHEMAS, run_suite
from tests.mcp.wire import ERAS
from tests.servers import MODERN, Server
from tests.upstream.apps import SERVERS, listening, server_app

MISSED = {
    "2025-11-25": {"tools-call-sampling:tools-call-sampling"},
    MODERN: set(),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("apps")
    with listening(sys.executable, SERVERS / "conformance.py", "{port}") as origin:
        folders = [server_app(home / each, url=f"{origin}/mcp", protocol=each) for each in ERAS.values()]
        with Server(home / "data", "dev", *folders) as started:
            yield started


@pytest.mark.parametrize("revision", ERAS.values())
def test_only_the_listed_checks_fail(server, node, tmp_path, revision):
    checks = run_suite(node, f"{server.url}/mcp/{revision}", tmp_path, "--requirements", revision)
    # These need fixtures of their own, and the suite does not score them.
    checks = [check for check in checks if not check[0].startswith(("tasks-", "http-custom-header", SCHEMAS))]
    assert len(checks) > 40
    assert {f"{scenario}:{id}" for scenario, id, status in checks if status == "FAILURE"} == MISSED[revision]
