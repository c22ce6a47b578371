"""Reads a manifest's `rovo:agent` modules."""

from pathlib import Path

from toolpane.apps.fields import Fields
from toolpane.apps.model import AppAgent, Tool
from toolpane.apps.snapshots import is_left_out
from toolpane.problems import did_you_mean

MAX_PROMPT_BYTES = 400_000


def read_agent(key: str, agent: Fields, actions: dict[str, Tool | None], manifest: Fields, folder: Path) -> AppAgent:
    listed = agent.sequence("actions")
    for name, place in zip(map(str, listed), listed.places, strict=True):
        if name not in actions:
            agent.report.warning(place, f"no action `{name}`, so the agent lacks it{did_you_mean(name, actions)}")
    prompt = agent.text("prompt", required=True) or ""
    return AppAgent(
        key=key,
        name=agent.text("name") or key,
        description=(agent.text("description") or "").strip(),
        instructions=_from_file(prompt.strip(), agent, manifest, folder) if prompt.startswith("resource:") else prompt,
        starters=tuple(map(str, agent.sequence("conversationStarters"))),
        tools={name: tool for name in map(str, listed) if (tool := actions.get(name))},
    )


def _from_file(prompt: str, agent: Fields, manifest: Fields, folder: Path) -> str:
    key, _, name = prompt.removeprefix("resource:").partition(";")
    paths = {each.text("key"): each.text("path") for each in manifest.sections("resources")}
    try:
        return _read(folder.resolve(), paths[key] or "", name)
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
