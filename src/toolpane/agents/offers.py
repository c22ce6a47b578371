"""An agent's tools in the form that model providers take. One tool that a provider refuses would cost every message."""

import re
from collections.abc import Collection
from typing import Any

from msgspec import Struct

from toolpane.agents.definitions import MAX_NAME, AgentTool, fit_name
from toolpane.apps.dialects import modernized
from toolpane.apps.subschemas import Schema, flattened, what_to_give

# OpenAI's limit for one request.
MAX_TOOLS = 128

_ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")


class Offer(Struct, frozen=True):
    """A tool as a model gets it. A call is still checked against the tool's own schema."""

    tool: AgentTool
    schema: Schema
    # The tool's own name for each argument that the model knows by another.
    renamed: dict[str, str]

    def arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        return {self.renamed.get(name, name): value for name, value in given.items()}


def offer_of(tool: AgentTool) -> Offer:
    schema = flattened(own := modernized(tool.schema))
    if advice := what_to_give(own):
        schema["description"] = f"{own.get('description', '')} {advice}".lstrip()
    aliases: dict[str, str] = {}
    taken = set(schema["properties"])
    for name in (each for each in schema["properties"] if not _ARGUMENT_NAME.fullmatch(each)):
        aliases[name] = unused(fit_name(name).strip("_") or "argument", taken)
    schema["properties"] = {aliases.get(name, name): each for name, each in schema["properties"].items()}
    if "required" in schema:
        schema["required"] = [aliases.get(name, name) for name in schema["required"]]
    return Offer(tool, schema, {alias: name for name, alias in aliases.items()})


def within_limit(
    model: str, tools: list[AgentTool], picked: Collection[str] = ()
) -> tuple[list[AgentTool], list[AgentTool]]:
    """Give the tools that a model gets for a message, and those that its provider has no room for."""
    wanted = [tool for tool in tools if not tool.user_first or tool.id in picked]
    if len(wanted) <= MAX_TOOLS or model.startswith(("anthropic:", "ollama:")):
        return wanted, []
    wanted.sort(key=lambda tool: tool.id not in picked)
    return wanted[:MAX_TOOLS], wanted[MAX_TOOLS:]


def unused(stem: str, taken: set[str]) -> str:
    """Take a name, with a number after it if need be."""
    name, number = stem, 1
    while name in taken:
        name = f"{stem[: MAX_NAME - 7]}_{(number := number + 1)}"
    taken.add(name)
    return name
