"""MCP over HTTP, in both eras of the protocol."""

import itertools

import psutil

from bench.client import LEGACY, MODERN, check
from bench.load import CARD_ROUNDS, TURNS, compare
from bench.servers import bare_handler, install_node_packages, python_sdk, toolpane, typescript_sdk
from bench.table import row
from tests.postgres import Cluster

ERAS = {MODERN: "2026", LEGACY: "2025"}
CARD = {"title": "Spring release", "status": "on track", "progress": 64}
IN_CARD = (b"Spring release is on track, at 64%.", b"/release/progress")

_titles, _writes, _reads = itertools.count(), itertools.count(), itertools.count()


async def show_card(session, connection, spare):
    check(await session.call(connection, "show_card", **CARD), *IN_CARD)


async def show_built_card(session, connection, spare):
    title = f"Release {next(_titles)}"
    reply = await session.call(connection, "show_card", **CARD | {"title": title})
    check(reply, f"{title} is on track, at 64%.".encode(), f'"content":"{title}"'.encode())


def list_tools(last):
    async def work(session, connection, spare):
        check(await session.request(connection, "tools/list", {}), b'"name":"%b"' % last)

    return work


def show_table(count):
    async def work(session, connection, spare):
        check(await session.call(connection, "show_table", count=count), b"%d orders." % count, b'"order":%d,' % count)

    return work


async def write_note(session, connection, spare):
    # The text is always new, since SQLite does not sync a write that changes nothing.
    key = f"note {(number := next(_writes)) % 100}"
    check(await session.call(connection, "write_note", key=key, text=f"{key}: {number}"), f"Saved {key}.".encode())


async def read_note(session, connection, spare):
    key = f"note {next(_reads) % 100}"
    check(await session.call(connection, "read_note", key=key), f'"{key}: '.encode())


async def ask_and_answer(session, connection, spare):
    params = {"name": "ask_name", "arguments": {"question": "What is the release called?"}}
    check(await session.call_and_answer(connection, spare, params, {"name": "Bluebell"}), b"answered", b"Bluebell")


async def against(name, work, ours, peer_name, peer, target, versions=ERAS, **options):
    rows = []
    for version in versions:
        figures = await compare(work, (ours, version), (peer, version), **options)
        rows.append(row(f"{name}, {ERAS[version]}", figures[0], "µs", peer_name, figures[1], target))
    return "\n".join(rows)


async def card():
    with toolpane("cards") as ours, python_sdk() as sdk:
        yield await against("card from a Python tool", show_card, ours, "Python SDK", sdk, 4, rounds=CARD_ROUNDS)
    with toolpane("cards") as ours, typescript_sdk("session") as sdk:
        peer = "TypeScript SDK, one long session"
        yield await against("card from a Python tool", show_card, ours, peer, sdk, 3, [LEGACY])
    with toolpane("workspace") as ours, python_sdk() as sdk:
        yield await against("card through `mcp.yml`", show_card, ours, "Python SDK", sdk, 3)


async def floor():
    with bare_handler() as bare, python_sdk() as sdk, typescript_sdk("session") as ts:
        figures = await compare(show_card, (bare, MODERN), (sdk, MODERN), (ts, LEGACY))
    yield row("not Toolpane: the card from a bare ASGI handler", figures[0], "µs", "Python SDK", figures[1])
    yield row("the same", figures[0], "µs", "TypeScript SDK, one long session", figures[2])


async def built():
    with toolpane("built") as ours, python_sdk("built") as sdk:
        yield await against("card from a sync tool, with builders", show_built_card, ours, "Python SDK", sdk, None)


async def listing():
    with toolpane("cards") as ours, python_sdk() as sdk:
        yield await against("`tools/list`, 5 tools", list_tools(b"ask_name"), ours, "Python SDK", sdk, 4)
    with toolpane("many") as ours, python_sdk("many") as sdk:
        yield await against("`tools/list`, 500 tools", list_tools(b"find_orders_499"), ours, "Python SDK", sdk, 10)


async def table():
    with toolpane("cards") as ours, python_sdk() as sdk:
        for count, turns in [(100, TURNS), (10_000, 2)]:
            yield await against(f"table of {count:,} rows", show_table(count), ours, "Python SDK", sdk, 3, turns=turns)


async def storage():
    with toolpane("cards") as ours, python_sdk() as sdk:
        for name, work in [("durable write", write_note), ("storage read", read_note)]:
            yield await against(name, work, ours, "Python SDK with aiosqlite", sdk, 3)


async def ask():
    with toolpane("cards") as ours:
        for version, mode in [(MODERN, "json"), (LEGACY, "streams")]:
            with python_sdk(mode) as sdk:
                peer = "Python SDK's elicitation"
                yield await against("open and answer an ask", ask_and_answer, ours, peer, sdk, 1, [version])


async def javascript():
    install_node_packages()
    with toolpane("script") as ours, typescript_sdk("stateless") as sdk:
        ours.cold_calls = sdk.cold_calls
        yield await against("card from a JavaScript handler", show_card, ours, "TypeScript SDK, stateless", sdk, 2)


async def postgres():
    cluster = Cluster().create(fsync=True)
    try:
        with toolpane("cards", cluster.new_database()) as ours:
            ours.processes.append(psutil.Process(cluster.pid))
            works = {"card": show_card, "durable write": write_note, "storage read": read_note, "ask": ask_and_answer}
            for name, work in works.items():
                yield row(f"on PostgreSQL, its CPU included: {name}", *await compare(work, (ours, MODERN)), "µs")
    finally:
        cluster.remove()
