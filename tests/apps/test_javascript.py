import shutil

import pytest

from tests.servers import write_files
from toolpane.apps.javascript import find_node
from toolpane.apps.load import load_app
from toolpane.apps.snapshots import take_snapshot, unpack
from toolpane.problems import Report
from toolpane.testing import Client

pytestmark = pytest.mark.usefixtures("node_on_path")

MANIFEST = """
    modules:
      rovo:mcp: [{key: shop, name: Shop, tools: [find]}]
      action:
        - {key: find, function: run, actionVerb: GET, description: Finds.}
        - {key: pay, function: guarded, actionVerb: CREATE, description: Pays., approval: admin}
      function:
        - {key: guarded, handler: index.pay}
        - {key: alias, handler: index.pay}
        - {key: run, handler: index.run}
"""
PAY = "export const pay = () => 0;\n"
USES_API = PAY + 'export { run } from "@forge/api";'


def api(version):
    return {
        "node_modules/@forge/api/package.json": f'{{"version": "{version}"}}',
        "node_modules/@forge/api/index.js": f'exports.run = () => "{version}";',
    }


@pytest.fixture
def load(load_files):
    return lambda source, files=(): load_files({"manifest.yml": MANIFEST, "src/index.ts": source, **dict(files)})


def only_on_path(monkeypatch, folder, **programs):
    folder.mkdir()
    for name, target in programs.items():
        (folder / name).symlink_to(target)
    monkeypatch.setenv("PATH", str(folder))


@pytest.mark.parametrize(
    ("source", "files", "start", "fix"),
    [
        (PAY + "export const run = (;", {}, "src/index.ts:2: Unexpected", ""),
        (PAY, {}, "manifest.yml:9: `src/index.ts` does not export `run`", ""),
        (PAY + 'export { run } from "not-installed";', {}, "src/index.ts:2: Could not resolve", "`npm install`"),
        (USES_API, api("4.2.0"), "manifest.yml:7: `@forge/api` 4.2.0 is too old", "@forge/api@latest"),
    ],
)
def test_a_mistake_is_reported_at_its_line(load, source, files, start, fix):
    app, [problem] = load(source, files)
    assert app is None and problem.startswith(start) and fix in problem


def test_a_missing_program_is_named_with_how_to_get_it(load, monkeypatch, tmp_path):
    only_on_path(monkeypatch, tmp_path / "bin")
    node, esbuild = sorted(load(PAY)[1], key=lambda problem: "esbuild" in problem)
    assert "needs Node 20 or later" in node
    assert "npm install --save-dev esbuild" in esbuild


def test_the_apps_own_esbuild_comes_first(load, tmp_path):
    own = write_files(tmp_path / "shop/node_modules/.bin", {"esbuild": "#!/bin/sh\necho my own >&2; exit 1"})
    (own / "esbuild").chmod(0o755)
    assert load(PAY)[1] == ["manifest.yml:7: esbuild failed: my own"]


def test_a_version_needs_neither_packages_nor_esbuild(load, monkeypatch, tmp_path):
    old, new = (take_snapshot(tmp_path / "shop", load(USES_API, api(each))[0]) for each in ("5.0.0", "8.0.0"))
    assert old.digest != new.digest
    shutil.rmtree(tmp_path / "shop")
    only_on_path(monkeypatch, tmp_path / "bin", node=find_node())
    unpack(old.archive, tmp_path / "version")
    with Client(tmp_path / "version") as client:
        assert client.call("find").text == "5.0.0"


def test_no_on_action_can_name_the_code_behind_an_approval(load):
    assert list(load(PAY + "export const run = () => 1;")[0].functions) == ["run"]


def test_a_surface_is_inferred(load):
    assert not load(PAY + "export const run = () => 1;")[0].tools["find"].surface
    assert load(PAY + "export const run = () => ({ __surface: {} });")[0].tools["find"].surface


def test_commonjs_with_a_byte_order_mark_runs(node_on_path, tmp_path):
    write_files(tmp_path, {"manifest.yml": MANIFEST, "src/index.js": "\ufeffexports.run = () => 'é';\r\n"})
    assert load_app(tmp_path, Report())
    with Client(tmp_path) as client:
        assert client.call("find").text == "é"
