"""Reads a manifest's remotes, and the endpoints that lead to them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from toolpane.apps.model import RemoteHandler
from toolpane.egress.paths import base_url
from toolpane.problems import did_you_mean

if TYPE_CHECKING:
    from toolpane.apps.fields import Fields


def read_remotes(manifest: Fields) -> dict[str, str]:
    """Each remote's base URL, by its key."""
    remotes = {}
    for remote in manifest.sections("remotes"):
        is_regional = isinstance(remote.source.get("baseUrl"), dict)
        declared = remote.section("baseUrl").text("default") if is_regional else remote.text("baseUrl")
        if (key := remote.text("key", required=True)) and (url := base_url(declared or "")):
            remotes[key] = url
        elif key:
            manifest.report.warning(remote.at("baseUrl"), f"`{key}` needs a `baseUrl` such as `https://example.com`")
    return remotes


def read_endpoint(key: str, endpoint: Fields, remotes: dict[str, str]) -> RemoteHandler | None:
    path, remote = endpoint.section("route").text("path") or "", endpoint.text("remote", required=True)
    if remote is None:
        return None
    if remote not in remotes:
        fix = did_you_mean(remote, remotes) or "; declare it under `remotes`, with a `baseUrl`"
        endpoint.report.error(endpoint.at("remote"), f"no remote `{remote}`{fix}")
        return None
    return RemoteHandler(remote, path, key)
