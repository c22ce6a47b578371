import subprocess
import sys

import pytest

from faults.stage import nginx
from tests.conftest import ROOT, missing
from tests.postgres import programs


@pytest.mark.timeout(300)
def test_the_short_fault_run_on_postgres_finds_no_broken_promise():
    if not (nginx() and programs()):
        missing("nginx and PostgreSQL")
    command = [sys.executable, "-m", "faults", "--only", "kills", "--kills", "2", "--database", "postgres"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        try:
            report = run.communicate()[0]
        finally:
            run.terminate()  # unlike a kill, this lets it stop its servers
    assert run.returncode == 0 and "kills on postgres: ok" in report, report
