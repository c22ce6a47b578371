"""Reads a manifest's `rovo:agent` modules."""

from pathlib import Path

from toolpane.apps.fields import Fields
from toolpane.apps.model import AppAgent, Tool
from toolpane.apps.snapshots import is_left_out
from toolpane.problems import did_you_mean

MAX_PROMPT_BYTES = 400_000

Resources = dict[str | None, str | None]


def read_resources(manifest: Fields) -> Resources:
    """Each path by its key. One that is missing has been reported."""
    entries = manifest.sections("resources")
    return {each.text("key", required=True): each.text("path", required=True) for each in entries}


def read_agent(key: str, agent: Fields, actions: dict[str, Tool | None], paths: Resources, folder: Path) -> AppAgent:
    listed = agent.sequence("actions")
    for name, place in zip(map(str, listed), listed.places, strict=True):
        if name not in actions:
            agent.report.warning(place, f"no action `{name}`, so the agent lacks it{did_you_mean(name, actions)}")
    prompt = agent.text("prompt", required=True) or ""
    return AppAgent(
        key=key,
        name=agent.text("name") or key,
        description=(agent.text("description") or "").strip(),
        instructions=_from_file(prompt.strip(), agent, paths, folder) if prompt.startswith("resource:") else prompt,
        starters=tuple(map(str, agent.sequence("conversationStarters"))),
        tools={name: tool for name in map(str, listed) if (tool := actions.get(name))},
    )


def _from_file(prompt: str, agent: Fields, paths: Resources, folder: Path) -> str:
    key, _, name = prompt.removeprefix("resource:").partition(";")
    try:
        return "" if (path := paths[key]) is None else _read(folder.resolve(), path, name)
    except KeyError:
        fault = f"there is no resource `{key}`; declare it under `resources`"
    except OSError as error:
        fault = f"`{name}` cannot be read: {error.strerror}"
    except UnicodeDecodeError:
        fault = f"`{name}` is not readable text; save it as UTF-8"
    except ValueError as error:
        fault = f"`{name}` {error}"
    agent.report.error(agent.at("prompt"), fault)
    return ""


def _read(root: Path, *parts: str) -> str:
    path = root.joinpath(*parts).resolve()
    if not path.is_relative_to(root) or is_left_out(path, root):
        raise ValueError("must be inside the app, and not hidden")
    if path.stat().st_size > MAX_PROMPT_BYTES:
        raise ValueError(f"is over the limit of {MAX_PROMPT_BYTES:,} bytes")
    return path.read_text("utf-8-sig")
