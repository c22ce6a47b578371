"""Which automations stand behind an approval, and so may be run only by the tool that has it."""

from collections.abc import Collection, Mapping
from functools import lru_cache

from toolpane.automations.reachability import Reach


class Guards:
    def __init__(self, namesakes: dict[str, str], reaches: dict[str, Reach], approved: Collection[str]) -> None:
        """`namesakes` has the slug of each tool or endpoint that has an automation of its own."""
        self._namesakes = namesakes
        self._reaches = reaches
        self._approved = frozenset(approved)
        self.barred = lru_cache(1024)(self._barred)

    def _barred(self, runner: str | None, ordered: frozenset[str] = frozenset()) -> Mapping[str, str]:
        """`ordered` are the tools and endpoints for which an admin requires an approval."""
        approved = self._approved | ordered
        # What the workspace's own approvals guard does not depend on what an admin adds.
        guarded = {
            name: self._own(name, approved if name not in self._approved else self._approved) for name in approved
        }
        return {
            slug: f"`{slug}` needs an approval, so only the tool `{owner}` may run it"
            for owner, slugs in sorted(guarded.items())
            for slug in slugs - guarded.get(runner or "", set())
        }

    def _own(self, name: str, approved: frozenset[str]) -> set[str]:
        """A tool's namesake, or else what the entry calls only for it."""
        if name in self._namesakes:
            return {self._namesakes[name]}
        calls = self._reaches[name].calls if name in self._reaches else {}
        common = {slug for tool, found in self._reaches.items() if tool not in approved for slug in found.calls}
        own = calls.keys() - common
        return {slug for slug in own if calls[slug] - own}
