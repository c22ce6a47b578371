"""The names that are not an automation's own variables, and what may be done with each."""

from collections.abc import Collection

from toolpane.automations.syntax import Path

IDENTITY = ("id", "email", "role", "groups")
SCOPES = frozenset({"run", "config", "user", "session", "global", "secret", "socket", "$workspace"})
_RUN_FACTS = {"date", "correlationId", "automationSlug", "depth", "trigger", "authenticatedWorkspaceId"}


def read_refusal(path: Path, secret_settings: Collection[str]) -> str | None:
    root, key, *_ = *path.names, None
    if root == "user" and key not in (*IDENTITY, None):
        return f"`user.{key}` is not supported; `user` has {', '.join(IDENTITY)}"
    if root == "config" and key in secret_settings:
        return f"`config.{key}` holds a secret, and the scope `secret` is not supported"
    if root in SCOPES and root not in ("run", "config", "user"):
        return f"the scope `{root}` is not supported"
    return None


def write_refusal(path: Path) -> str | None:
    root, key, *_ = *path.names, None
    if root == "user" and key in IDENTITY:
        return f"`user.{key}` says who the user is, and cannot be changed"
    if root == "run":
        return f"`{path.source}` cannot be changed" if key in _RUN_FACTS or len(path.keys) == 1 else None
    return f"changing the scope `{root}` is not supported" if root in SCOPES else None
