"""`python -m faults`. It exits with 1 if a promise was broken."""

import argparse
import signal
import sys
import time
from collections import Counter

from faults import isolation, scenarios
from faults.checks import check
from faults.stage import nginx, staged
from faults.traffic import Traffic
from tests.postgres import programs

SCENARIOS = {"kills": scenarios.kill, "disk": scenarios.fill_disk, "memory": scenarios.watch_memory}
DATABASES = ["postgres", "sqlite"]


def run(scenario, database, options):
    started = time.monotonic()
    with staged(database, small_disk=scenario == "disk") as stage:
        traffic = Traffic(stage)
        with traffic.flowing(options.pause):
            try:
                scenarios.await_progress(traffic)
                figures = SCENARIOS[scenario](stage, traffic, options)
                scenarios.await_progress(traffic)
            except AssertionError:
                print(traffic.counts, Counter(traffic.errors), *traffic.violations[:5], *_crashes(stage)[:5], sep="\n")
                raise
        broken, counts = check(stage, traffic)
        crashes = _crashes(stage)
    print(f"{scenario} on {database}: {'FAILED' if broken else 'ok'}, in {time.monotonic() - started:.0f} s")
    for name, value in (figures | counts | {"tracebacks logged": len(crashes)}).items():
        print(f"  {name}: {value}")
    for line, count in Counter(broken).most_common(20) + Counter(crashes).most_common(5):
        print(f"  {count} x {line}")
    sys.stdout.flush()
    return not broken


def _crashes(stage):
    return [line[-600:] for node in stage.nodes for line in node.log.splitlines() if "Traceback" in line]


parser = argparse.ArgumentParser(prog="python -m faults")
parser.add_argument("--only", choices=[*SCENARIOS, "isolation"], help="by default, kills and then disk")
parser.add_argument("--database", choices=DATABASES, help="by default, each in turn")
parser.add_argument("--kills", type=int, default=100)
parser.add_argument("--minutes", type=float, default=10, help="of load, for memory")
parser.add_argument("--pause", type=float, default=0.2, help="each client's mean rest between deeds, in seconds")
options = parser.parse_args()
signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped too
if options.only == "isolation":
    sys.exit(not isolation.run())
if not nginx() or not (programs() or options.database == "sqlite"):
    sys.exit("The fault run needs nginx and PostgreSQL: apt-get install nginx-light postgresql")
passed = [
    run(scenario, database, options)
    for scenario in ([options.only] if options.only else ["kills", "disk"])
    for database in ([options.database] if options.database else DATABASES)
]
sys.exit(not all(passed))
