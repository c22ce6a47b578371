import asyncio
import itertools
import random

import pytest

from tests.sites.ledger import beacon, ledger
from tests.sites.setup import Setup
from toolpane.approval import Approval
from toolpane.errors import NotFound, Refused
from toolpane.installs import installations, library, switches
from toolpane.notify import webhooks
from toolpane.sites import directory
from toolpane.sites.authority import OPERATOR
from toolpane.store.storage import Storage

BY_ADMIN = (Approval("admin"),)


@pytest.fixture
def setup(tmp_path):
    return Setup(tmp_path / "data")


@pytest.fixture
def site(setup):
    return setup.site("acme")


def served(setup, site, app="ledger"):
    return setup.run(lambda core: core.access.installation(site.id, app))


def test_a_tool_that_is_new_or_comes_back_starts_hidden_and_keeps_its_approval(setup, site, tmp_path):
    setup.install(ledger(tmp_path, 1, ["write"]), "acme", expose=True)
    setup.approval("ledger", "acme", "write", "admin")
    setup.install(ledger(tmp_path, 2, ["amend"]), "acme")
    setup.install(ledger(tmp_path, 3, ["write", "amend"]), "acme")
    assert (served(setup, site).exposed, served(setup, site).approvals["write"]) == ({"read"}, BY_ADMIN)


def test_a_renamed_tool_keeps_its_approval(setup, site, tmp_path):
    setup.install(ledger(tmp_path, 1, ["write"]), "acme")
    setup.approval("ledger", "acme", "write", "admin")
    setup.install(ledger(tmp_path, 2, ["write", "added"]), "acme")
    setup.install(ledger(tmp_path, 3, ["amend", "added"]), "acme")
    assert served(setup, site).approvals == {"write": BY_ADMIN, "amend": BY_ADMIN}
    setup.approval("ledger", "acme", "write", None)
    setup.install(ledger(tmp_path, 4, ["amend", "later"]), "acme")
    assert served(setup, site).approvals == {"amend": BY_ADMIN}


def test_any_order_of_changes_serves_the_latest_version_and_exposes_only_what_was_chosen(setup, site, tmp_path):
    editions = [{"read", "a"}, {"read", "b"}, {"read", "a", "b"}]
    choose, products = random.Random(1).choice, ["default", "jira"]

    async def walk(core):
        shared, held, exposed = (core.database, core.versions, OPERATOR, site.id, "ledger"), {}, set()
        folders = [ledger(tmp_path, number, tools - {"read"}) for number, tools in enumerate(editions)]
        digests = [(await library.add_folder(core.database, OPERATOR, folder)).version for folder in folders]
        for _ in range(120):
            step, product, number = (
                choose(["install", "install", "expose", "uninstall"]),
                choose(products),
                choose([0, 1, 2]),
            )
            if step == "install":
                held[product] = number
                await installations.install(*shared, product, digests[number])
            elif step == "uninstall" and held.pop(product, None) is not None:
                await installations.uninstall(*shared, product)
            elif step == "expose" and held:
                exposed.add(tool := choose(sorted(editions[max(held.values())])))
                now = await switches.find_served(core.database, core.versions, site, "ledger")
                await core.database.write(switches.set_exposure, OPERATOR, now, [tool], "exposed")
            exposed &= editions[max(held.values())] if held else set()
            found = await core.access.installation(site.id, "ledger")
            assert (found and (found.version, found.exposed)) == (
                (digests[max(held.values())], exposed) if held else None
            )

    setup.run(walk)


def test_simultaneous_installs_all_land(setup, site, tmp_path):
    async def race(core):
        added = [await library.add_folder(core.database, OPERATOR, ledger(tmp_path, number)) for number in range(4)]
        shared = (core.database, core.versions, OPERATOR, site.id, "ledger")
        await asyncio.gather(*(installations.install(*shared, f"p{n}", each.version) for n, each in enumerate(added)))

    setup.run(race)
    found = [(each.product, each.serves) for each in setup.write(installations.list_installed, site.id)]
    assert found == list(itertools.zip_longest(["p3", "p2", "p1", "p0"], [True], fillvalue=False))


def test_a_switch_is_refused_if_the_version_changed_since_the_admin_looked(setup, site, tmp_path):
    setup.install(ledger(tmp_path, 1), "acme")
    before = setup.run(lambda core: switches.find_served(core.database, core.versions, site, "ledger"))
    setup.install(ledger(tmp_path, 2, []), "acme")
    with pytest.raises(Refused, match="has just been installed"):
        setup.write(switches.set_exposure, OPERATOR, before, ["write"], "exposed")


def test_a_bad_switch_changes_nothing(setup, site, tmp_path):
    setup.install(beacon(tmp_path), "acme")
    with pytest.raises(NotFound, match="did you mean `ping`"):
        setup.expose("beacon", "acme", "/status", "pign")
    with pytest.raises(Refused, match="Only an endpoint can be public"):
        setup.expose("beacon", "acme", "/status", "ping", public=True)
    with pytest.raises(Refused, match="Only a tool can need approval"):
        setup.approval("beacon", "acme", "/status", "admin")
    with pytest.raises(Refused, match="did you mean `admin`"):
        setup.approval("beacon", "acme", "ping", "admins")
    assert (served(setup, site, "beacon").exposed, served(setup, site, "beacon").approvals) == (set(), {})


def test_a_purge_takes_a_workspaces_scopes_too_and_nothing_of_anyone_elses(setup, site):
    ours = ["site", "site:global", "site:events", "site:user:1", f"site:session:anonymous:{site.id}"]
    ours.append("site:user:visitor:AGENT:shop:1042")
    others = ["site-2", "site-2:global", webhooks.HOLDER, "remote:example.com:1:2"]

    async def purge(core):
        stores = {name: [Storage(core.database, site.id, name), core.vault.of(site.id, name)] for name in ours + others}
        for store in itertools.chain(*stores.values()):
            await store.set("key", "value")
        assert await core.database.read(installations.list_leftovers, site.id) == ["site", "site-2"]
        await core.database.write(installations.purge, OPERATOR, site.id, "site")
        return [name for name, pair in stores.items() if await pair[0].get("key") or await pair[1].get("key")]

    assert setup.run(purge) == others


def test_a_product_goes_only_when_it_has_no_apps(setup, site, tmp_path):
    setup.install(ledger(tmp_path), "acme", "jira")
    for product, message in [("default", "Every site keeps"), ("jira", "Uninstall them first: ledger")]:
        with pytest.raises(Refused, match=message):
            setup.write(directory.remove_product, OPERATOR, site.id, product)
    setup.uninstall("ledger", "acme")
    setup.write(directory.remove_product, OPERATOR, site.id, "jira")
    assert setup.write(directory.list_products, site.id) == [directory.Product("default", [])]
