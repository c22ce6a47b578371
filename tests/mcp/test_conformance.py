"""The official conformance suite. Each check that it does not pass must be listed, with its reason."""

import json
import subprocess

import pytest
from ruamel.yaml import YAML

from tests.conftest import ROOT
from tests.mcp.wire import ERAS
from tests.servers import APPS, MODERN

SCHEMAS = "json-schema-2020-12"


def run_suite(node, url, folder, *options):
    """Each check's scenario, id and status."""
    command = ["conformance", "server", "--url", url, "--output-dir", folder, *options]
    subprocess.run(command, env=node, capture_output=True)
    return [
        (file.parent.name.removeprefix("server-").rsplit("-", 6)[0], check["id"], check["status"])
        for file in folder.glob("*/checks.json")
        for check in json.loads(file.read_text())
    ]


@pytest.mark.parametrize("revision", ERAS.values())
def test_only_the_listed_checks_fail_and_the_manual_has_the_counts(server, node, tmp_path, revision):
    checks = run_suite(node, f"{server.url}/mcp/conformance", tmp_path, "--requirements", revision)
    # The server does not declare the tasks extension. The scenario on schemas needs a workspace, and runs below.
    checks = [check for check in checks if not check[0].startswith(("tasks-", SCHEMAS))]
    missed = {f"{scenario}:{id}" for scenario, id, status in checks if status in ("FAILURE", "WARNING")}
    assert missed == set(YAML().load(APPS / f"conformance/{revision}.yml")["server"])

    required = YAML().load(ROOT / f"node_modules/@modelcontextprotocol/conformance/requirements/{revision}.yaml")
    scored = [check for check in checks if check[0] in required["server"]]
    failing = {scenario for scenario, _, status in scored if status == "FAILURE"}
    counts = [sum(status == kind for *_, status in scored) for kind in ("SUCCESS", "FAILURE", "WARNING")]
    row = [revision, f"{len(required['server']) - len(failing)} of {len(required['server'])}", *map(str, counts)]
    assert f"| {' | '.join(row)} |" in (ROOT / "docs/clients.md").read_text()


def test_a_schema_keeps_every_keyword_but_the_references_that_are_inlined(server, node, tmp_path):
    checks = run_suite(node, f"{server.url}/mcp/garden", tmp_path, "--scenario", SCHEMAS, "--spec-version", MODERN)
    assert {id for _, id, status in checks if status != "SUCCESS"} == {
        "json-schema-2020-12-$defs",
        "sep-2106-anchor-keyword-preserved",
    }
