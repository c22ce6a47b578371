"""An agent's tools in the form that model providers take. One tool that a provider refuses would cost every message."""

import re
from collections.abc import Collection
from typing import Any

from msgspec import Struct

from toolpane.agents.definitions import MAX_NAME, AgentTool, fit_name
from toolpane.apps.dialects import modernized
from toolpane.apps.subschemas import Schema, Subschemas

# OpenAI's limit for one request.
MAX_TOOLS = 128

_ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_NOT_AT_ROOT = {"anyOf", "oneOf", "allOf", "not", "enum", "const", "if", "then", "else", "$ref"}


class Offer(Struct, frozen=True):
    """A tool as a model gets it. A call is still checked against the tool's own schema."""

    tool: AgentTool
    schema: Schema
    # The tool's own name for each argument that the model knows by another.
    renamed: dict[str, str]

    def arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        return {self.renamed.get(name, name): value for name, value in given.items()}


def offer_of(tool: AgentTool) -> Offer:
    schema = _flattened(modernized(tool.schema))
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


def _flattened(schema: Schema) -> Schema:
    """Make one plain object of a root that has branches: it has the arguments of them all."""
    flat: Schema = {key: value for key, value in schema.items() if key not in _NOT_AT_ROOT} | {"type": "object"}
    flat["properties"] = dict(schema.get("properties", {}))
    if not schema.keys() & _NOT_AT_ROOT:
        return flat
    forms: dict[str, list[Any]] = {}
    for branch in Subschemas(schema).applying([schema]):
        for name, each in branch.get("properties", {}).items():
            if name not in flat["properties"] and each not in forms.setdefault(name, []):
                forms[name].append(each)
    flat["properties"] |= {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in forms.items()}
    flat["required"] = list(dict.fromkeys(name for each in (schema, *schema.get("allOf", ())) for name in _needs(each)))
    choices = [" and ".join(_needs(each)) for each in (*schema.get("anyOf", ()), *schema.get("oneOf", ()))]
    if choices and all(choices):
        flat["description"] = f"{schema.get('description', '')} Give {', or '.join(dict.fromkeys(choices))}.".lstrip()
    return flat


def _needs(branch: Any) -> list[str]:
    return branch.get("required", []) if isinstance(branch, dict) else []
