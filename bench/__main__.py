import argparse
import shutil

from bench import servers
from bench.load import LEGACY, MODERN, Request, compare


def card(version):
    arguments = {"title": "Spring release", "status": "on track", "progress": 64}
    expected = ["Spring release is on track, at 64%.", "/release/progress"]
    return Request("tools/call", {"name": "show_card", "arguments": arguments}, expected, version)


def main():
    parser = argparse.ArgumentParser("python -m bench", description="Runs Toolpane and its peers side by side.")
    parser.add_argument("--seconds", type=int, default=3, help="the length of one round")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not shutil.which("wrk"):
        raise SystemExit("This needs wrk on the PATH.")
    print(f"{'':38}{'calls/s':>9}{'CPU µs':>9}{'p99 ms':>9}{'ratio':>8}")
    with servers.toolpane("cards", "workspace") as ours, servers.python_sdk() as sdk:
        names = ["Python SDK", "Toolpane, Python app", "Toolpane, workspace"]
        for version in (MODERN, LEGACY):
            measures = compare([sdk, *ours.values()], card(version), options.seconds, options.rounds)
            for name, each in zip(names, measures, strict=True):
                ratio = measures[0].cpu_microseconds / each.cpu_microseconds
                figures = f"{each.per_second:9,.0f}{each.cpu_microseconds:9.0f}{each.p99_milliseconds:9.1f}"
                print(f"card {version} {name:22}{figures}{ratio:7.1f}×", flush=True)


main()
