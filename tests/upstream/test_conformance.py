"""The official conformance suite, through Toolpane to a server on the official SDK."""

import sys

import pytest

from tests.mcp.test_conformance import SCHEMAS, run_suite
from tests.mcp.wire import ERAS
from tests.servers import MODERN, Server
from tests.upstream.apps import SERVERS, listening, server_app

# Each of these needs sampling or roots.
MISSED = {
    "2025-11-25": {"tools-call-sampling:tools-call-sampling"},
    MODERN: {
        "input-required-result-basic-list-roots:sep-2322-list-roots-incomplete",
        "input-required-result-basic-sampling:sep-2322-sampling-incomplete",
        "input-required-result-capability-check:sep-2322-respect-client-capabilities",
        "input-required-result-multiple-input-requests:sep-2322-multiple-inputs-incomplete",
        "server-stateless:sep-2575-missing-capability-http-400",
        "server-stateless:sep-2575-server-rejects-undeclared-capability",
    },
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
