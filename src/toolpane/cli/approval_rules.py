"""`toolpane app approval`, which sets and tries a site's rules, and `toolpane standing`."""

from typing import Annotated

from cyclopts import App, Parameter

from toolpane.approval import Approval
from toolpane.apps.rules import rule_in_words
from toolpane.calls.trial import try_rules
from toolpane.cli.operator import AppName, Names, SiteName, on_server, on_site
from toolpane.cli.output import AsJson, print_rows, say
from toolpane.errors import Refused
from toolpane.installs import standing, switches
from toolpane.sites.authority import OPERATOR

standing_commands = App(name="standing")


async def approval(
    app: AppName,
    /,
    *,
    site: SiteName,
    tool: Names,
    by: str | None = None,
    when: str | None = None,
    count: int = 1,
    edit: Names = (),
    edit_when: str | None = None,
    preview: str | None = None,
    expires: str | None = None,
    remind: str | None = None,
    escalate_after: str | None = None,
    escalate_to: str | None = None,
    standing: str | None = None,
    passkey: bool = False,
    add: bool = False,
    sample: Annotated[str | None, Parameter(name="--try")] = None,
    caller: str = "",
) -> None:
    """Set the site's approval rule for some tools, on top of the app's own. Without `--by`, print or try the rules.

    Args:
        tool: The tools.
        by: Who must approve: `caller`, `admin` or `group:NAME`. With `none`, the site requires no approval.
        when: A CEL condition over `args` and `user`, such as `args.amount > 5000`. By default, always.
        count: How many different people must approve.
        edit: The arguments that an approver may change.
        edit_when: A CEL condition over `args` and `asked` that an edit must satisfy.
        preview: A function or automation of the app, whose result only the approvers see.
        expires: How long the stage waits, such as `30m`, `4h` or `3d`.
        remind: How often the approvers are reminded.
        escalate_after: When those of `--escalate-to` may decide as well.
        escalate_to: `admin` or `group:NAME`.
        standing: The longest time for which an approver may let a caller go on without asking.
        passkey: Approving needs a passkey.
        add: Keep the site's other rules for these tools.
        sample: Say who would have to approve a call with these arguments, given as JSON. Nothing runs.
        caller: With `--try`, the address of the member who calls.
    """
    escalate = {"after": escalate_after or "", "to": escalate_to or ""} if escalate_after or escalate_to else None
    rule = Approval(by or "", when, count, edit, edit_when, preview, expires, remind, escalate, standing, passkey)
    if by in (None, "none") and (add or rule != Approval(by or "")):
        raise Refused("A rule needs someone to approve: add `--by caller`, `--by admin` or `--by group:NAME`.")
    if by and sample is not None:
        raise Refused("`--try` tries the rules that are set, and changes none. Leave out `--by`.")
    async with on_site(site) as (core, found):
        served, lines = await switches.find_served(core.database, core.versions, found, app), []
        if by:
            await core.database.write(
                switches.set_approval, OPERATOR, served, tool, None if by == "none" else rule, add
            )
        rules = await core.database.read(switches.site_rules, served)
        for name in () if by == "none" else tool:
            if sample is not None:
                lines += await try_rules(core.database, core.access, served, name, sample, caller)
                continue
            own = [f"{name} (app): {rule_in_words(each)}" for each in switches.tool_named(served, name).approval]
            sites = [f"{name} (site): {rule_in_words(each)}" for each in rules.get(name, ())]
            lines += own + sites or [f"{name}: It needs no approval."]
        shortages = await core.database.scan(switches.list_shortages, served)
    if by:
        say(f"The site requires {'no approval' if by == 'none' else f'approval by {by}'} for: {', '.join(tool)}")
    for line in lines:
        (say if by else print)(line)
    for shortage in (each for each in shortages if set(each.tools) & set(tool)):
        say(str(shortage))


@standing_commands.command(name="list")
async def list_standing(*, site: SiteName, as_json: AsJson = False) -> None:
    """List a site's standing approvals."""
    async with on_site(site) as (core, found):
        listed = await core.database.scan(standing.list_standing, OPERATOR, found.id)
    columns = ["id", "caller_email", "app", "tool", "giver_email", "expires_at", "why"]
    print_rows(listed, as_json, "The site has no standing approvals.", columns)


@standing_commands.command
async def revoke(id: str, /) -> None:
    """Revoke a standing approval, so that its caller's next call asks again.

    Args:
        id: Its id, from `toolpane standing list`.
    """
    async with on_server() as core:
        await core.database.write(standing.revoke, OPERATOR, id)
    say("Revoked.")
