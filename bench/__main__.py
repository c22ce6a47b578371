import argparse

import uvloop

from bench import table
from bench.cases import browser, calls, chat, commands, gateway, growth, inbox, site, wrk

CASES = {
    case.__name__: case
    for case in (
        *(wrk.wrk, calls.card, calls.floor, calls.built, calls.listing, calls.table, calls.storage, calls.ask),
        *(
            calls.javascript,
            gateway.gateway,
            site.site,
            commands.stdio,
            chat.chat,
            browser.paint,
            browser.sort,
            growth.growth,
            growth.waiters,
            inbox.inbox,
            calls.postgres,
        ),
    )
}


async def run(names):
    print(table.HEAD)
    for name in names:
        async for row in CASES[name]():
            print(row, flush=True)


parser = argparse.ArgumentParser("python -m bench", description="Runs Toolpane and its peers side by side.")
parser.add_argument("cases", nargs="*", metavar="CASE", help=f"by default, all: {', '.join(CASES)}")
names = parser.parse_args().cases
if unknown := [name for name in names if name not in CASES]:
    parser.error(f"there is no case `{unknown[0]}`; choose from {', '.join(CASES)}")
uvloop.run(run(names or CASES))
