"""A table of a page, and the counts of its rows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import and_, attrgetter, or_
from typing import Any
from urllib.parse import urlencode

from msgspec import Struct

from valhalla_audit.model.text import counted
from valhalla_audit.pack.page.words import ViewLink


@dataclass(frozen=True)
class RowSelection:
    """Some rows of a table. Their number and the address that opens them come from one filter, so they agree."""

    count: int
    address: str

    def __bool__(self) -> bool:
        return self.count > 0

    def counted(self, noun: str, plural: str = "") -> ViewLink:
        """`3 files`."""
        return ViewLink(counted(self.count, noun, plural), self.address)

    def said(self, words: str = "") -> ViewLink:
        """`3 skipped`."""
        return ViewLink(f"{self.count:,} {words}".rstrip(), self.address)


@dataclass(frozen=True, kw_only=True)
class PageTable:
    """Structs of one kind under a tab. `path` or `X_path`, with its line, is one field: a place.

    columns   the fields to list. Choosing a row shows all that are not in `without`
    computed  further fields, or other values for one, with a value for each row
    filters   the fields that get a menu of their values
    names     the fields that name a row, by default the first column. A search puts their matches first
    key       the field that an address gives a row by, by default the first name
    links     for a field, the table whose rows its values name
    marks     for a field of lists, the values that are drawn as a row of squares
    is_minor  whether its tab stands in the menu "More"
    """

    title: str
    about: str
    rows: Sequence[Struct]
    columns: tuple[str, ...]
    without: tuple[str, ...] = ()
    computed: Mapping[str, Sequence[object]] = field(default_factory=dict)
    filters: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    key: str = ""
    links: Mapping[str, str] = field(default_factory=dict)
    marks: Mapping[str, Sequence[str]] = field(default_factory=dict)
    is_minor: bool = False
    _indexes: dict[str, dict[str, set[int]]] = field(default_factory=dict, init=False)

    @property
    def id(self) -> str:
        return self.title.lower()

    @property
    def naming(self) -> tuple[str, ...]:
        return self.names or self.columns[:1]

    @property
    def keyed_by(self) -> str:
        return self.key or self.naming[0]

    def values(self, name: str) -> Sequence[Any]:
        return self.computed[name] if name in self.computed else list(map(attrgetter(name), self.rows))

    def where(self, **filters: str | tuple[str, ...]) -> RowSelection:
        """The rows that have one of the given values in each of the fields. In a list, any item counts."""
        wanted = {name: (given,) if isinstance(given, str) else given for name, given in filters.items()}
        return RowSelection(self._count(wanted), self._address(wanted))

    def tally(self, name: str, **filters: str) -> dict[str, RowSelection]:
        """The rows by their value of one field, the commonest first. A value that no row has is left out."""
        parts = {value: self.where(**filters, **{name: value}) for value in self._rows_by(name)}
        return dict(sorted((pair for pair in parts.items() if pair[1]), key=lambda pair: -pair[1].count))

    def address_of(self, row: int) -> str:
        """Rows with one key are told apart as `name`, `name~2` and so on."""
        keys = self.values(self.keyed_by)
        earlier = keys[:row].count(keys[row])
        return self._address({"row": keys[row] + f"~{earlier + 1}" * bool(earlier)})

    def _count(self, wanted: Mapping[str, tuple[str, ...]]) -> int:
        passing = [self._having(name, allowed) for name, allowed in wanted.items()]
        return len(reduce(and_, passing)) if passing else len(self.rows)

    def _having(self, name: str, allowed: tuple[str, ...]) -> set[int]:
        return reduce(or_, (self._rows_by(name).get(value, set()) for value in allowed))

    def _rows_by(self, name: str) -> dict[str, set[int]]:
        if name not in self._indexes:
            index = self._indexes[name] = defaultdict(set)
            for row, value in enumerate(self.values(name)):
                for item in (value,) if isinstance(value, str) else value or ("",):
                    index[item].add(row)
        return self._indexes[name]

    def _address(self, parameters: Mapping[str, str | tuple[str, ...]]) -> str:
        query = urlencode(parameters, doseq=True, safe="/:@", errors="replace")
        return f"#{self.id}{'?' * bool(query)}{query}"
