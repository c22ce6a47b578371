import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings
from playwright.sync_api import Locator, sync_playwright

from tests.postgres import Cluster, programs

ROOT = Path(__file__).parent.parent
QUICK = {"accounts", "apps", "automations", "egress", "installs", "jobs", "runners", "store", "surfaces", "ui"}
OUTSIDE = {"browser", "node", "postgres", "Server", "subprocess"}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def missing(what):
    """A test without its outside program is skipped on a laptop, and fails in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def pytest_xdist_auto_num_workers():
    """One more than there are cores, since many tests wait for a server or a browser."""
    return (os.cpu_count() or 1) + 1


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks as `quick` the tests of the parts that need no other process, unless they ask for one anyway."""
    for item in items:
        is_plain = item.path.relative_to(ROOT / "tests").parts[0] in QUICK and "postgres" not in item.name
        if is_plain and not OUTSIDE & {*item.fixturenames, *vars(item.module)}:
            item.add_marker("quick")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


def pytest_configure(config):
    """The processes of one run share a cluster. The first that needs it starts it, and their parent removes it."""
    if not hasattr(config, "workerinput"):
        os.environ["TEST_CLUSTER"] = tempfile.mkdtemp(prefix="toolpane-postgres-")
        config.add_cleanup(Cluster(os.environ["TEST_CLUSTER"]).remove)


@pytest.fixture(scope="session")
def postgres():
    if not programs():
        missing("PostgreSQL's `initdb` on the PATH or in /usr/lib/postgresql")
    cluster = Cluster(os.environ["TEST_CLUSTER"])
    with FileLock(cluster.folder / "lock"):
        return cluster if cluster.exists else cluster.create()


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def new_data(request, tmp_path_factory):
    """Runs a test on both databases. It makes a data folder for `serve`: an empty one, or a copy of another."""
    cluster = request.getfixturevalue("postgres") if request.param == "postgres" else None

    def new_data(like=None):
        data = tmp_path_factory.mktemp(request.param)
        if like:
            shutil.copytree(like, data, dirs_exist_ok=True)
        return cluster.attach(data) if cluster else data

    new_data.backend = request.param
    return new_data


@pytest.fixture(scope="session")
def _kept():
    with ExitStack() as stack:
        yield stack, {}


@pytest.fixture(scope="module")
def once(new_data, _kept):
    """Enters `start(data)` once for each database. A session fixture would restart with each change of database."""
    stack, started = _kept

    def once(start):
        if (key := (start, new_data.backend)) not in started:
            started[key] = stack.enter_context(start(new_data()))
        return started[key]

    return once


@pytest.fixture(scope="session")
def node():
    """The environment in which Node 22 and the packages of package.json can be run."""
    path = os.pathsep.join([str(ROOT / ".tools/node/bin"), str(ROOT / "node_modules/.bin"), os.environ["PATH"]])
    env = {**os.environ, "PATH": path}
    program = shutil.which("node", path=path)
    if not program or int(subprocess.check_output([program, "-p", "parseInt(process.versions.node)"])) < 22:
        missing("Node 22 or later on the PATH")
    with FileLock(ROOT / ".tools/npm.lock"):
        if not (ROOT / "node_modules").exists():
            subprocess.run(["npm", "ci"], cwd=ROOT, env=env, check=True)
    return env


@pytest.fixture(scope="module")
def node_on_path(node):
    """Lets Toolpane find Node and esbuild, in this process and in the servers that it starts."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", node["PATH"])
        yield


@pytest.fixture(scope="session")
def chromium():
    # The headless shell opens a page in a third of the time.
    names = [os.environ.get("CHROMIUM", "chromium-headless-shell"), "chromium", "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, names)), None) or missing(
        "Chromium or Chrome on the PATH, or its path in $CHROMIUM"
    )


# Playwright's sync API keeps an event loop running in this thread, so it must not outlive its module.
@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


def once_scripts_have_run(action):
    """A page paints only after its scripts have run, but Playwright can act on one that no person could see yet."""

    def patient(locator, *arguments, **options):
        locator.wait_for(state="attached")
        locator.page.wait_for_load_state("domcontentloaded")
        return action(locator, *arguments, **options)

    return patient


@pytest.fixture
def page(browser, monkeypatch):
    """A page in a fresh profile. An uncaught script error or a CSP violation fails the test."""
    for name in ("click", "press", "fill", "check", "uncheck", "select_option", "set_input_files"):
        monkeypatch.setattr(Locator, name, once_scripts_have_run(getattr(Locator, name)))
    context = browser.new_context()
    context.set_default_timeout(15_000)
    errors = []
    context.on("weberror", lambda error: errors.append(str(error.error)))
    context.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
    yield context.new_page()
    context.close()
    assert errors == []


@pytest.fixture
def axe(node):
    """A function that lists a page's accessibility violations."""
    source = (ROOT / "node_modules/axe-core/axe.min.js").read_text()

    def violations(page):
        page.evaluate(source)
        found = page.evaluate("axe.run({preload: false})")["violations"]
        return [f"{each['id']}: {[node['html'] for node in each['nodes']]}" for each in found]

    return violations
