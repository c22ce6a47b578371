import subprocess
import sys

import pytest

from faults.stage import nginx
from tests.conftest import ROOT, missing
from tests.postgres import programs


@pytest.mark.timeout(300)
@pytest.mark.parametrize("database", ["postgres", "sqlite"])
def test_the_short_fault_run_finds_no_broken_promise(database):
    if not nginx() or not (programs() or database == "sqlite"):
        missing("nginx and PostgreSQL")
    command = [sys.executable, "-m", "faults", "--only", "kills", "--kills", "2", "--database", database]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        try:
            report = run.communicate()[0]
        finally:
            run.terminate()  # unlike a kill, this lets it stop its servers
    assert run.returncode == 0 and f"kills on {database}: ok" in report, report
