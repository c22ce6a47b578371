"""What lists show and search of an ask, in place of its body: a preview, and a bounded text with its index of words."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Select,
    and_,
    delete,
    func,
    insert,
    intersect,
    select,
    true,
)

from toolpane.errors import Refused
from toolpane.store.tables import ask_words, asks
from toolpane.surfaces.passwords import MASK
from toolpane.surfaces.tree import Tree
from toolpane.surfaces.values import line, words

# A value, after its name if it has one.
Field = tuple[str, str]

MAX_TEXT = 4000
MAX_FIELDS = 400
MAX_PREVIEWED = 16
MAX_SEARCH = 300
# Among the words of each rejected approval.
REJECTED = "rejected"
# What more asks than this have is found sooner by reading a list in its order.
RARE = 300
# A word that more asks than this have costs too much to narrow a search by.
COMMON = 5000

# Digits and letters are apart, so that `2041` finds `INV2041`. Scripts without spaces have a word in each character.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"\d{{1,40}}|[^\W\d_{_UNSPACED}]{{1,40}}|[{_UNSPACED}]")
_ACCENTS = re.compile("[\u0300-\u036f]")
_SECRET_NAME = re.compile(r"pass(word|phrase|code|wd)|secret|token|credential|key$|(^|[\W_])(pin|otp|pwd|cvv)$", re.I)
_SHOWN_PROPS = {
    "Card": "description",
    "Text": "content",
    "Alert": "message",
    "Badge": "label",
    "List": "items",
    "DataTable": "data",
}
_INSERT = insert(ask_words)


def fields_in(value: Any, name: str = "") -> Iterator[Field]:
    """Give each plain value within some JSON, under the nearest key."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from fields_in(each, key)
    elif isinstance(value, list | tuple):
        for each in value:
            yield from fields_in(each, name)
    elif text := words(value).strip():
        yield name, text


def fields_on(surface: Any) -> Iterator[Field]:
    """Give what a surface says, apart from its inputs and buttons."""
    tree = Tree(surface)
    for node in tree.nodes:
        if prop := _SHOWN_PROPS.get(node.kind):
            yield from fields_in(node.get(prop, tree.model))


def masked_by_name(value: Any) -> Any:
    """Mask what is named like a secret. Format 0002 did not record which arguments were."""
    if isinstance(value, dict):
        return {key: MASK if _SECRET_NAME.search(key) else masked_by_name(each) for key, each in value.items()}
    return [masked_by_name(each) for each in value] if isinstance(value, list) else value


def summarize(title: str, names: Iterable[str], fields: Iterable[Field]) -> tuple[list[Field], str]:
    """Make an ask's preview and its search text. `names` are those of its app, its tool and its people."""
    first = [each for each in islice(fields, MAX_FIELDS) if each != ("", title)]
    preview = [
        (printable(line(name, 30)), printable(line(text, 40 if name else 120))) for name, text in first[:MAX_PREVIEWED]
    ]
    # The short values go first, so that a long one does not crowd out an invoice's number.
    texts = [title, *names, *sorted(dict.fromkeys(text[:MAX_TEXT] for _, text in first), key=len)]
    return preview, _as_searched(" ".join(texts)[:MAX_TEXT])[:MAX_TEXT]


def printable(text: str) -> str:
    """Spell out each character that is invisible, or that could change how its neighbours read."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() or each in "\n\t" else f"<U+{ord(each):04X}>" for each in text)


def index(connection: Connection, site_id: str, ask_id: str, text: str, *, is_new: bool) -> None:
    """Store the words of an ask's search text, in place of any that it had."""
    if not is_new:
        connection.execute(delete(ask_words).filter_by(ask_id=ask_id))
    if rows := [{"site_id": site_id, "word": word, "ask_id": ask_id} for word in set(text.split())]:
        connection.execute(_INSERT, rows)


class Search:
    """What someone typed. Each of its terms must be the start of a word, or of a run of words such as `INV-20`."""

    def __init__(self, *typed: str) -> None:
        if any(len(each) > MAX_SEARCH for each in typed):
            raise Refused(f"A search has up to {MAX_SEARCH} characters.")
        self._terms = list(filter(None, map(_as_searched, " ".join(typed).split())))

    def __bool__(self) -> bool:
        return bool(self._terms)

    def finds(self, text: ColumnElement[str]) -> ColumnElement[bool]:
        return and_(true(), *(text.contains(term) for term in self._terms))

    def having(self, site_ids: Collection[str]) -> list[Select[Any]]:
        """For each of its longest words, select the ids of the asks with a second person that have it."""
        longest = sorted({word for term in self._terms for word in term.split()}, key=len, reverse=True)[:6]
        in_sites = select(ask_words.c.ask_id).where(ask_words.c.site_id.in_(site_ids))
        return [in_sites.where(ask_words.c.word >= word, ask_words.c.word < word + "\U0010ffff") for word in longest]


def narrowest(connection: Connection, supersets: list[Select[Any]]) -> FromClause:
    """Narrow the table of asks to the ids that some sets share, if those are few and cheap to find."""
    if not supersets:
        return asks
    bounded = (each.limit(COMMON + 1).subquery() for each in supersets)
    sizes = connection.execute(select(*(select(func.count()).select_from(each).scalar_subquery() for each in bounded)))
    small = [each for each, size in zip(supersets, sizes.one(), strict=True) if size <= COMMON]
    if not small or len(ids := connection.scalars(intersect(*small).limit(RARE + 1)).all()) > RARE:
        return asks
    # Left to itself, a database would walk the list's own index, and test each row against these.
    return select(asks).where(asks.c.id.in_(ids)).cte("candidates").prefix_with("MATERIALIZED")


def _as_searched(text: str) -> str:
    """Reduce a text to its words, each after a space, without case or accents."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold()
    return "".join(f" {word}" for word in _WORD.findall(plain))
