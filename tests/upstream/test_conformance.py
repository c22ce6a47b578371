"""The official conformance suite, through Toolpane to a server on the official SDK, and against our client."""

import shlex
import subprocess
import sys
from pathlib import Path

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


@pytest.mark.parametrize(
    ("revision", "scenario"),
    [
        ("2025-11-25", "sse-retry"),
        (MODERN, "request-metadata"),
        (MODERN, "sep-2322-client-request-state"),
        (MODERN, "http-custom-headers"),
        (MODERN, "http-invalid-tool-headers"),
        (MODERN, "auth/pre-registration"),
    ],
)
def test_our_client_passes_the_scenarios_that_no_other_test_covers(node, tmp_path, revision, scenario):
    client = shlex.join([sys.executable, str(Path(__file__).with_name("conformance_client.py"))])
    command = ["conformance", "client", "--command", client, "--scenario", scenario, "--spec-version", revision]
    done = subprocess.run(command, env=node, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
