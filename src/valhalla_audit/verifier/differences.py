"""Says how a file of the pack differs from the one that a fresh audit gives, row by row."""

import json
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from rapidfuzz.distance import Prefix

from valhalla_audit.model.encoding import with_lf
from valhalla_audit.model.text import shortened
from valhalla_audit.pack.anchors import place_fields
from valhalla_audit.pack.manifest import Files
from valhalla_audit.pack.tables import read_table
from valhalla_audit.verifier.outcome import Problem
from valhalla_audit.verifier.received import FIRST_ROW

_WIDTH = 100
_NAMING = ("python_name", "operator", "rule", "id", "name", "from", "to")
_NAMING_WITHOUT_THOSE = ("kernel", "backend")


class _Row(NamedTuple):
    """A row of a table, an item of a JSON list, or a line of anything else, whose only cell has no name."""

    section: str
    number: int
    cells: dict[str, str]

    def title(self) -> str:
        """What the row is about: a changed row keeps it."""
        names = [self.cells[name] for name in _NAMING if name in self.cells][:2]
        names = names or [self.cells[name] for name in _NAMING_WITHOUT_THOSE if name in self.cells]
        fields = place_fields(tuple(self.cells))
        places = [f"{self.cells[path]}:{self.cells[line]}" for path, line in fields if self.cells[path]][:1]
        return " ".join(filter(None, [self.section, *names, *places])) or next(iter(self.cells.values()), "")


def differences(held: Files, fresh: Files) -> Iterator[Problem]:
    for file in sorted(held.keys() | fresh.keys()):
        if file not in fresh:
            yield Problem(file, "added: a fresh audit gives no such file")
        elif file not in held:
            yield Problem(file, "dropped: a fresh audit gives this file")
        elif held[file] == fresh[file]:
            continue
        elif with_lf(held[file]) == with_lf(fresh[file]):
            yield Problem(file, "changed: only its line ends")
        else:
            found = list(_row_differences(file, held[file], fresh[file]))
            yield from found or [Problem(file, "changed: the same rows, in another order or form")]


def _row_differences(file: str, held: bytes, fresh: bytes) -> Iterator[Problem]:
    try:
        ours, theirs = _rows(file, held), _rows(file, fresh)
    except (ValueError, RecursionError):
        ours, theirs = _lines(held), _lines(fresh)
    added, dropped = _unmatched(ours, theirs), _unmatched(theirs, ours)
    by_title = defaultdict(list)
    for row in dropped:
        by_title[row.title()].append(row)
    unpaired = {(row.section, row.number): row for row in dropped}
    for row in added:
        spots = [(other.section, other.number) for other in (*by_title[row.title()][:8], row)]
        if spot := next((spot for spot in spots if spot in unpaired), None):
            yield Problem(file, f"changed: {_change(row, unpaired.pop(spot))}", row.number)
        else:
            yield Problem(file, f"added: {shortened(row.title(), 2 * _WIDTH)}", row.number)
    for row in unpaired.values():
        yield Problem(file, f"dropped: {shortened(row.title(), 2 * _WIDTH)}", row.number)


def _unmatched(rows: list[_Row], others: list[_Row]) -> list[_Row]:
    waiting: dict[object, deque[_Row]] = defaultdict(deque)
    for row in rows:
        waiting[row.section, *row.cells.items()].append(row)
    for row in others:
        with suppress(IndexError):
            waiting[row.section, *row.cells.items()].popleft()
    return sorted((row for queue in waiting.values() for row in queue), key=lambda row: (row.section, row.number))


def _change(held: _Row, fresh: _Row) -> str:
    parts = []
    for name in {**fresh.cells, **held.cells}:
        ours, theirs = held.cells.get(name, ""), fresh.cells.get(name, "")
        if ours != theirs:
            start = max(0, Prefix.similarity(ours, theirs) - _WIDTH // 2)
            ours, theirs = (shortened(("…" if start else "") + text[start:], _WIDTH) for text in (ours, theirs))
            parts.append(f"{name or 'the line'} is `{ours}` where a fresh audit has `{theirs}`")
    subject = "" if "" in held.cells else f"{shortened(fresh.title(), 2 * _WIDTH)}: "
    return subject + ("; ".join(parts[:3]) or "its columns differ")


def _rows(file: str, data: bytes) -> list[_Row]:
    if file.endswith(".csv"):
        return [_Row("", number, cells) for number, cells in enumerate(read_table(data), start=FIRST_ROW)]
    if file.endswith(".jsonl"):
        return [_Row("", number, _cells(json.loads(line))) for number, line in enumerate(data.splitlines(), start=1)]
    if not file.endswith(".json"):
        return _lines(data)
    document = json.loads(data)
    sections = document if isinstance(document, dict) else {"": document}
    return [
        _Row(section, number, _cells(item))
        for section, value in sections.items()
        for number, item in enumerate(value if isinstance(value, list) else [value], start=1)
    ]


def _cells(item: Any) -> dict[str, str]:
    fields = item if isinstance(item, dict) else {"value": item}
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in fields.items()}


def _lines(data: bytes) -> list[_Row]:
    lines = data.decode(errors="backslashreplace").split("\n")
    return [_Row("", number, {"": line}) for number, line in enumerate(lines, start=1)]
