"""A model's Markdown as HTML that runs nothing and loads nothing."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from html import escape
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

# Longer text is shown as it is, since a reply is rendered again each time that it grows.
MAX_RENDERED = 100_000

_ALLOWED_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)


def to_html(text: str) -> str:
    rest = f"<pre>{escape(text[MAX_RENDERED:])}</pre>" if len(text) > MAX_RENDERED else ""
    return str(_parser().render(text[:MAX_RENDERED])) + rest


@cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    # With references, one long address could be repeated thousands of times.
    parser = MarkdownIt("js-default", {"breaks": True, "maxNesting": 20}).disable("reference")
    parser.validateLink = lambda url: bool(_ALLOWED_LINK.match(url))  # type: ignore[method-assign]
    rules = {"link_open": _link, "image": _image, "table_open": _table, "table_close": _table}
    for name, rule in (rules | {"th_open": _cell, "td_open": _cell}).items():
        parser.add_render_rule(name, rule)
    return parser


def _anchor(url: object) -> str:
    return f'<a href="{escape(str(url))}" title="{escape(str(url))}" target="_blank" rel="noreferrer nofollow">'


def _link(renderer: Any, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    return _anchor(tokens[at].attrs["href"])


def _image(renderer: Any, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    """Loading it would tell its host whatever the model put in the address."""
    return f"{_anchor(tokens[at].attrs['src'])}{escape(tokens[at].content) or 'Image'}</a>"


def _table(renderer: Any, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    return (
        '<div class="scrolls" tabindex="0"><table class="data-table">' if tokens[at].nesting > 0 else "</table></div>"
    )


def _cell(renderer: Any, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    """The pages' CSP allows no `style` attribute."""
    side = str(tokens[at].attrs.get("style", "")).partition(":")[2]
    return f'<{tokens[at].tag} class="{side}">' if side else f"<{tokens[at].tag}>"
