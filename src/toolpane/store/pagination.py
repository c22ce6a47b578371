"""One page of a long list. The database does the searching and the paging."""

import re
from typing import Any, TypeVar

from msgspec import Struct
from sqlalchemy import ColumnElement, Select, Text, or_, true, tuple_, type_coerce

from toolpane.errors import Refused

Query = TypeVar("Query", bound=Select[*tuple[Any, ...]])


class Page(Struct, frozen=True):
    search: str = ""
    # The key of the row before the first. Paging by it costs the same however far on the page is.
    after: tuple[str, ...] = ()
    size: int | None = None

    def finds(self, *columns: ColumnElement[Any]) -> ColumnElement[bool]:
        """Whether one of the columns holds the search, in any case."""
        # SQLite, and PostgreSQL in the C locale, know the case of ASCII letters only.
        pattern = "".join(f"[{re.escape(each + each.swapcase())}]" for each in self.search)
        return or_(*(type_coerce(each, Text).regexp_match(pattern) for each in columns)) if self.search else true()

    def of(self, query: Query, *key: ColumnElement[Any], descending: bool = False) -> Query:
        """`key` is unique, and orders the list."""
        if self.after:
            ours, last = tuple_(*key), self._last(key)
            query = query.where(ours < last if descending else ours > last)
        return query.order_by(*(each.desc() if descending else each for each in key)).limit(self.size)

    def _last(self, key: tuple[ColumnElement[Any], ...]) -> tuple[Any, ...]:
        try:
            return tuple(column.type.python_type(text) for column, text in zip(key, self.after, strict=True))
        except ValueError:
            raise Refused("This list has no such page. Check the link.") from None


ALL_ROWS = Page()
