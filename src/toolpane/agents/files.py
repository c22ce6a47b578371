"""An agent as a YAML file."""

import asyncio
import io
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from toolpane.access import Caller
from toolpane.agents.definitions import Agent, Capability, checked
from toolpane.agents.directory import get_agent, list_agents, require_author, save_agent
from toolpane.agents.toolbox import probe
from toolpane.core import Core
from toolpane.errors import Forbidden, Refused
from toolpane.problems import Report, did_you_mean


async def export_agent(core: Core, caller: Caller, agent_id: str) -> str:
    """The definition as YAML. It has the names of headers, and never their values."""
    from ruamel.yaml import YAML

    require_author(caller)
    agent = await get_agent(core, caller, agent_id)
    if not (agent.can_edit or agent.built_in):
        raise Forbidden(f"Only those who may change `{agent.name}` can export it.")
    yaml, output = YAML(pure=True), io.StringIO()
    yaml.width = 1_000_000
    yaml.indent(sequence=4, offset=2)
    yaml.dump(_styled(msgspec.to_builtins(agent.definition)), output)
    return output.getvalue()


async def import_agent(core: Core, caller: Caller, source: bytes, *, replace: bool = False) -> Agent:
    """Make an agent from YAML. With `replace`, it takes the place of the saved agent that has its name, if any."""
    require_author(caller)
    definition = checked(await asyncio.to_thread(_parse, source))
    same = [each.id for each in await list_agents(core, caller) if each.name == definition.name and not each.built_in]
    agent_id = same[0] if same and replace else None
    for capability in definition.capabilities:
        await _check_tool_names(core, caller, capability, agent_id)
    return await save_agent(core, caller, definition, agent_id)


async def _check_tool_names(core: Core, caller: Caller, capability: Capability, agent_id: str | None) -> None:
    """Refuse a name that no tool has. A server that lists none for now cannot be asked."""
    if not (named := [*(capability.tools or ()), *capability.user_first]):
        return
    if capability.url:
        known = [each.tool for each in (await probe(core, caller, capability, agent_id)).tools]
    else:
        installation = await core.access.installation(caller.site.id, capability.app)
        known = [*installation.app.tools, *installation.app.agent_tools] if installation else []
    if known and (unknown := [name for name in named if name not in known]):
        raise Refused(f"`{capability.label}` has no tool `{unknown[0]}`{did_you_mean(unknown[0], known) or '.'}")


def _styled(value: Any) -> Any:
    """Lines are written as lines. Text with other control characters is escaped, or it would not read back."""
    from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

    if isinstance(value, dict):
        return {key: _styled(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_styled, value))
    if not isinstance(value, str) or value.isprintable():
        return value
    is_lines = value[0].strip() and value.replace("\n", "").isprintable() and not value.endswith("\n\n")
    return LiteralScalarString(value) if is_lines else DoubleQuotedScalarString(value)


def _parse(source: bytes) -> dict[str, Any]:
    from toolpane import documents

    report = Report()
    with TemporaryDirectory() as folder:
        Path(folder, "agent").write_bytes(source)
        document = documents.read_mapping(Path(folder), "agent", report)
    if document is None or report.failed:
        raise Refused("\n".join(f"Line {each.place.line}: {each.message}" for each in report.problems))
    # A key with nothing after it reads as left out.
    return {key: value for key, value in documents.plain(document).items() if value is not None}
