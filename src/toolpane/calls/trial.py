"""Tries a tool's approval rules on sample arguments, for an admin. Neither the tool nor a preview runs."""

import msgspec

from toolpane import jsontext
from toolpane.access import Access, Caller
from toolpane.apps.arguments import Values
from toolpane.calls.stages import Screening
from toolpane.errors import NotFound, Refused, ToolError
from toolpane.installs.switches import Served, tool_named
from toolpane.people import User
from toolpane.sites.members import member_named
from toolpane.store.database import Database

_ANYONE = User("sample", "member@example.com", "member")


async def try_rules(database: Database, access: Access, served: Served, name: str, text: str, email: str) -> list[str]:
    """Say who would have to approve a call with arguments given as JSON, by a member or by one who has no group."""
    tool, user = tool_named(served, name), await database.read(member_named, served.site, email) if email else _ANYONE
    if not (installation := await access.installation(served.site.id, served.app.name)):
        raise NotFound(f"The app `{served.app.name}` is no longer installed.")
    try:
        arguments = jsontext.decode(text.strip() or "{}", exact=True)
        if not isinstance(arguments, dict):
            raise Refused('The arguments must be a JSON object, such as `{"amount": 250}`.')
        values = Values(tool, tool.input.accept(arguments))
        values.settled()
        stages = Screening(Caller(user, served.site, "trial"), installation, values).stages()
    except msgspec.DecodeError as error:
        raise Refused(f"The arguments cannot be read. {error}.") from None
    except ToolError as error:
        raise Refused(str(error)) from None
    if not (needed := sum(stage.count for stage in stages)):
        return [f"This call of `{name}` would run at once: no rule holds."]
    summary = f"This call of `{name}` would wait for {'one person' if needed == 1 else f'{needed} different people'}."
    return [summary, *(f"Stage {number}: {stage.why}" for number, stage in enumerate(stages, 1))]
