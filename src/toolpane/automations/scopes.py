"""The names that are not an automation's own variables, and what may be done with each."""

from collections.abc import Collection, Sequence

from toolpane.automations.syntax import Path

STORED = ("user", "session", "global")
# Those that all the automations of a run share, and that live in `Run.scope`.
SHARED = frozenset({"run", "secret", *STORED})
SCOPES = SHARED | {"config", "socket", "$workspace"}

_ABSENT_GLOBALS = ("studioUrl", "pagesUrl", "pagesHost", "workspacesRegistry")
# The keys that Toolpane fills in.
FACTS: dict[str | None, tuple[str, ...]] = {
    "run": ("date", "correlationId", "automationSlug", "depth", "trigger", "authenticatedWorkspaceId"),
    "user": ("id", "email", "role", "groups", "authData"),
    "session": ("id",),
    "global": ("workspaceId", "workspaceName", "apiUrl", "endpoints"),
}


def needs_loading(path: Path, secret_settings: Collection[str]) -> bool:
    root, key, *_ = *path.names, None
    if root == "config":
        return bool(secret_settings) and (key is None or key in secret_settings)
    return root in SHARED and root != "run" and not (root == "user" and key in FACTS["user"])


def read_refusal(path: Path) -> str | None:
    root, key, *_ = *path.names, None
    if root == "global" and key in _ABSENT_GLOBALS:
        return f"`global.{key}` is not supported"
    if path.names == ["secret"]:
        return "reading all of `secret` at once is not supported"
    return f"the scope `{root}` is not supported" if root in ("socket", "$workspace") else None


def write_refusal(names: Sequence[str | None], mode: str) -> str | None:
    root, key, *_ = *names, None
    if root == "user" and key in FACTS["user"]:
        return f"`user.{key}` says who the user is, and cannot be changed"
    if key in FACTS.get(root, ()):
        return f"`{root}.{key}` cannot be changed"
    if root not in FACTS:
        return f"changing the scope `{root}` is not supported" if root in SCOPES else None
    if len(names) == 1 and (mode != "merge" or root == "run"):
        return f"`{root}` cannot be changed as a whole; name one of its keys"
    return None
