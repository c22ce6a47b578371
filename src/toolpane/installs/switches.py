"""A site's switches for an app: what is exposed, what is public, who may use it, and what needs approval."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Literal

from msgspec import Struct
from sqlalchemy import Connection, func, select

from toolpane import jsontext
from toolpane.approval import Approval, Approver, Declared, Stage, answerer_fault, rules_of, with_site_stages
from toolpane.apps.model import AppModel, Tool
from toolpane.apps.rules import rule_faults, rule_in_words
from toolpane.errors import Conflict, NotFound, Refused
from toolpane.installs import allowed, standing
from toolpane.installs.installations import installations_of, list_installed, switchable
from toolpane.installs.library import load_version
from toolpane.installs.versions import Versions
from toolpane.people import Site
from toolpane.problems import did_you_mean, sentence
from toolpane.sites.authority import Actor, administer, record_change
from toolpane.sites.members import checked_groups, count_approvers, list_groups
from toolpane.store.database import Database, upsert
from toolpane.store.tables import switches

Exposure = Literal["hidden", "exposed", "public"]

MAX_RULES = 20

_EVENTS = {"hidden": "hide", "exposed": "expose", "public": "make public"}


class Served(Struct, frozen=True):
    """The version of an app that served a site when an admin looked."""

    site: Site
    app: AppModel
    version: str


class Switch(Struct, frozen=True):
    # An endpoint's name starts with a slash.
    name: str
    verb: str
    # An action that only an agent of the app lists can never be exposed.
    exposure: Exposure | Literal["agent only"]
    # Whom the site's rules name, and whom the app's own do.
    approval: str | None
    app_approval: str | None


class Shortage(Struct, frozen=True):
    """Approvers of whom the site has fewer than some tools' rules need. Its text is the warning for an admin."""

    approver: Approver
    app: str
    tools: list[str]
    people: int
    needed: int
    # The site's groups, one of which may be this one spelt differently.
    groups: list[str]

    def __str__(self) -> str:
        group, tools = self.approver.group, ", ".join(f"`{name}`" for name in self.tools)
        who, kind = (f"The group `{group}`", "member") if group else ("The site", "admin")
        if not self.people:
            alike = [each for each in self.groups if each.casefold() == group.casefold()]
            hint = f" Letter case counts, so `{alike[0]}` is another group." if alike else ""
            return f"{who} has no {kind}, so nobody can approve {tools} of `{self.app}`.{hint}"
        has = f"{self.people} {kind}{'s' * (self.people > 1)}"
        needs = f"up to {self.needed} different ones if all its rules hold. Nobody could approve such a call."
        return f"{who} has only {has}, and a call of {tools} in `{self.app}` needs {needs}"


async def find_served(database: Database, stored: Versions, site: Site, app: str) -> Served:
    version = (await database.read(installations_of, site, app))[0].version
    return Served(site, await load_version(stored, version), version)


def list_switches(connection: Connection, served: Served) -> list[Switch]:
    rows = connection.execute(select(switches).filter_by(site_id=served.site.id, app=served.app.name)).all()
    exposures: dict[str, Exposure | Literal["agent only"]]
    exposures = {row.name: "public" if row.public else "exposed" for row in rows if row.exposed}
    approvals = {name: _approvers(rules) for name, rules in site_rules(connection, served).items()}
    declared = {name: _approvers(tool.approval) for name, tool in switchable(served.app).items() if tool.approval}
    exposures |= dict.fromkeys(served.app.agent_tools.keys() - served.app.tools.keys(), "agent only")
    return [
        Switch(name, target.verb, exposures.get(name, "hidden"), approvals.get(name), declared.get(name))
        for name, target in switchable(served.app).items()
    ]


def list_gone(connection: Connection, served: Served) -> list[Switch]:
    """The tools for which the site requires an approval, and which this version lacks. One may have been renamed."""
    rules = site_rules(connection, served)
    gone = sorted(rules.keys() - switchable(served.app).keys())
    return [Switch(name, "", "hidden", _approvers(rules[name]), None) for name in gone]


def list_shortages(connection: Connection, served: Served) -> list[Shortage]:
    site, needs = site_rules(connection, served), defaultdict[str, dict[str, int]](dict)
    for name, tool in switchable(served.app).items():
        for stage in with_site_stages(_demands(tool.approval), _demands(site.get(name, ()))):
            needs[str(stage.by)][name] = needs[str(stage.by)].get(name, 0) + stage.count
    found, groups = [], list_groups(connection, served.site.id)
    for word in sorted(needs.keys() - {"caller"}):
        approver, most = Approver.parse(word), max(needs[word].values())
        if (people := count_approvers(connection, served.site.id, [approver], (), most)) < most:
            tools = [name for name, needed in needs[word].items() if needed > people]
            found.append(Shortage(approver, served.app.name, tools, people, most, groups))
    return found


def _demands(rules: Iterable[Approval]) -> list[Stage]:
    return [Stage(Approver.parse(rule.by), count=rule.count) for rule in rules]


async def find_shortages(database: Database, stored: Versions, site: Site) -> list[Shortage]:
    """List the shortages of approvers in all the site's apps that load."""
    found = []
    for each in await database.read(list_installed, site.id):
        if each.serves:
            with suppress(Refused):
                found += await database.scan(list_shortages, await find_served(database, stored, site, each.app))
    return found


def count_exposed(connection: Connection, site_id: str) -> dict[str, int]:
    """By app, for those that expose anything."""
    query = select(switches.c.app, func.count()).filter_by(site_id=site_id, exposed=True).group_by(switches.c.app)
    return {row[0]: row[1] for row in connection.execute(query)}


def set_allowed(
    connection: Connection, actor: Actor, served: Served, names: Collection[str] | None, groups: Iterable[str] | None
) -> None:
    """Limit who may use some tools. With None for `names` it is the whole app, and for `groups`, every member."""
    where, chosen = (served.site.id, served.app.name), tuple(checked_groups(groups or ()))
    if groups is not None and not chosen:
        raise Refused("Name at least one group, or allow everyone.")
    # A tool that this version lacks can still lose its limit.
    gone = allowed.read_allowed(connection, *where).tools.keys() - switchable(served.app).keys()
    found = _begin(connection, actor, served, [name for name in names or () if name not in gone])
    if names is None:
        allowed.limit_app(connection, actor, *where, chosen)
    else:
        allowed.limit_tools(connection, actor, *where, [*(each.name for each in found), *gone & {*names}], chosen)


def set_exposure(
    connection: Connection, actor: Actor, served: Served, names: Iterable[str], exposure: Exposure
) -> None:
    for switch in _begin(connection, actor, served, names):
        if switch.exposure == "agent only":
            raise Refused(f"`{switch.name}` is only for the app's own agent, so no outside client can ever call it.")
        if exposure == "public" and switch.name in served.app.tools:
            raise Refused(f"`{switch.name}` is a tool, and tools always need a token. Only an endpoint can be public.")
        if switch.exposure != exposure:
            _write(connection, served, switch, exposed=exposure != "hidden", public=exposure == "public")
            _record(connection, actor, served, switch, _EVENTS[exposure])


def set_approval(
    connection: Connection, actor: Actor, served: Served, names: Iterable[str], approval: Declared, add: bool = False
) -> None:
    """Replace the site's rules for some tools, or add to them. With None, it has none beyond the app's own."""
    rules = rules_of(approval)
    for rule in rules:
        if fault := answerer_fault(rule.by):
            raise Refused(sentence(f"The approver {fault}"))
    for switch in _begin(connection, actor, served, names, () if rules else list_gone(connection, served)):
        if switch.name in served.app.targets and switch.name not in served.app.tools:
            raise Refused(f"`{switch.name}` is an endpoint, whose caller cannot wait. Only a tool can need approval.")
        before = site_rules(connection, served).get(switch.name, ())
        new = [rule for rule in rules if rule not in before]
        for rule in new:
            _check_rule(connection, served, switch.name, rule)
        if (after := (*before, *new) if add else rules) != before:
            if len(after) > MAX_RULES:
                raise Refused(f"A site may have {MAX_RULES} rules for one tool. Remove one first.")
            _write(connection, served, switch, approval=after or None)
            standing.end_for_app(connection, actor, served.site.id, served.app.name, switch.name)
            detail = " ".join(each.by if each == Approval(each.by) else rule_in_words(each) for each in after)
            _record(connection, actor, served, switch, "set approval", detail or "none")


def choose_approver(connection: Connection, actor: Actor, served: Served, name: str, approver: str | None) -> None:
    """Have one approver, or nobody, decide every call of a tool. It never replaces rules that say more than that."""
    administer(connection, actor, served.site.id)
    if name in switchable(served.app) and not is_plain(site_rules(connection, served).get(name, ())):
        raise Conflict(f"`{name}` has been given other rules. Change them under “Approval rules”.")
    set_approval(connection, actor, served, [name], approver)


def remove_rule(connection: Connection, actor: Actor, served: Served, name: str, key: str) -> None:
    """Remove the site's rule for a tool whose JSON is `key`."""
    administer(connection, actor, served.site.id)
    rules = site_rules(connection, served).get(name, ())
    if len(kept := [rule for rule in rules if jsontext.dumps(rule) != key]) == len(rules):
        raise Conflict("This rule has been changed or removed already.")
    set_approval(connection, actor, served, [name], kept)


def is_plain(rules: Sequence[Approval]) -> bool:
    """Whether a word says all that these rules do."""
    return len(rules) <= 1 and all(rule == Approval(rule.by) for rule in rules)


def tool_named(served: Served, name: str) -> Tool:
    if name not in (tools := served.app.tools | served.app.agent_tools):
        raise NotFound(f"The app `{served.app.name}` has no tool `{name[:128]}`{did_you_mean(name, tools) or '.'}")
    return tools[name]


def site_rules(connection: Connection, served: Served) -> dict[str, tuple[Approval, ...]]:
    """The site's own rules, for each tool that has any."""
    query = select(switches.c.name, switches.c.approval).filter_by(site_id=served.site.id, app=served.app.name)
    return {name: tuple(Approval(**keys) for keys in rules) for name, rules in connection.execute(query) if rules}


def _check_rule(connection: Connection, served: Served, tool: str, rule: Approval) -> None:
    for _, fault in rule_faults(rule, switchable(served.app)[tool].input.listed, served.app.previews):
        raise Refused(sentence(f"In the rule for `{tool}`, {fault}"))
    for word in (rule.by, *([rule.escalate["to"]] if rule.escalate else [])):
        if group := Approver.parse(word).group:
            _require_members(connection, served.site, group)


def _approvers(rules: Iterable[Approval]) -> str | None:
    return ", ".join(rule.by for rule in rules) or None


def _require_members(connection: Connection, site: Site, group: str) -> None:
    if group not in (groups := list_groups(connection, site.id)):
        hint = did_you_mean(group, groups) or ". Put a member in it first."
        raise Refused(f"Nobody could approve, since the site `{site.slug}` has no member in the group `{group}`{hint}")


def _begin(
    connection: Connection, actor: Actor, served: Served, names: Iterable[str], gone: Iterable[Switch] = ()
) -> list[Switch]:
    site, app = administer(connection, actor, served.site.id), served.app.name
    if installations_of(connection, site, app)[0].version != served.version:
        raise Refused(f"Another version of `{app}` has just been installed. Look at its tools, and try again.")
    known, wanted = {each.name: each for each in (*list_switches(connection, served), *gone)}, dict.fromkeys(names)
    for name in wanted.keys() - known.keys():
        hint = did_you_mean(name, known) or f". See `toolpane app show {app} --site {site.slug}`."
        raise NotFound(f"The app `{app}` has no {'endpoint' if name[:1] == '/' else 'tool'} `{name[:128]}`{hint}")
    return [known[name] for name in wanted]


def _write(connection: Connection, served: Served, switch: Switch, **values: object) -> None:
    upsert(connection, switches, site_id=served.site.id, app=served.app.name, name=switch.name, **values)


def _record(
    connection: Connection, actor: Actor, served: Served, switch: Switch, event: str, detail: str | None = None
) -> None:
    app, version = served.app.name, served.version
    record_change(connection, actor, event, served.site.id, app=app, version=version, target=switch.name, detail=detail)
