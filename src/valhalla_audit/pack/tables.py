"""CSV that is safe to open in a spreadsheet, and that reads back as it was written."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import attrgetter

from msgspec import Struct

Cell = str | int | float | bool | tuple[str, ...] | None

CELL_LIMIT = 32_000  # Excel holds 32,767 UTF-16 units
CUT = "…"

_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")
_SPACE = re.compile(r"\s")
_LEFT_OUT = re.compile(rf"\+([1-9][0-9]{{0,9}}){CUT}")
_LEFT_OUT_WIDTH = 13


def clip(text: str) -> str:
    """Cut text that no spreadsheet cell could hold."""
    if len(text) * 2 <= CELL_LIMIT or (len(text) <= CELL_LIMIT and text.isascii()):
        return text
    units = text.encode("utf-16-le", "surrogatepass")
    return text if len(units) <= 2 * CELL_LIMIT else units[: 2 * CELL_LIMIT - 2].decode("utf-16-le", "ignore") + CUT


def as_item(name: str) -> str:
    """A name as a list holds it, where a space would split it."""
    return _SPACE.sub("␣", name)


def write_list(names: Sequence[str]) -> str:
    """Separated by spaces. A list that no cell could hold keeps whole names, and ends in `+N…` for the N others."""
    text = " ".join(names)
    if text.count(" ") >= len(names) or not text.isprintable():
        text = " ".join(map(as_item, names))
    if clip(text) == text:
        return text
    kept = clip(text)[:-_LEFT_OUT_WIDTH].split(" ")[:-1]
    return " ".join([*kept, f"+{len(names) - len(kept)}{CUT}"])


def read_list(cell: str) -> tuple[list[str], int]:
    """The items that a cell holds, and how many more were cut off."""
    items = cell.split(" ") if cell else []
    cut = _LEFT_OUT.fullmatch(items[-1]) if items else None
    return (items[:-1], int(cut[1])) if cut else (items, 0)


def write_table(columns: Sequence[str], rows: Iterable[Sequence[Cell]]) -> bytes:
    """None is left empty, and so is a zero in a column of lines, which means "no line"."""
    return _write(columns, list(zip(*rows, strict=True)) or [()] * len(columns))


def struct_table(kind: type[Struct], rows: Iterable[Struct], without: Sequence[str] = ()) -> bytes:
    """One column for each field of a struct, in order."""
    columns, listed = [name for name in kind.__struct_fields__ if name not in without], list(rows)
    return _write(columns, [list(map(attrgetter(name), listed)) for name in columns])


def read_table(data: bytes) -> list[dict[str, str]]:
    """The rows of a table that `write_table` made. Raises ValueError for anything else."""
    try:
        columns, *rows = csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""), strict=True)
    except csv.Error as error:
        raise ValueError(str(error)) from error
    for number, row in enumerate(rows, start=2):
        if len(row) != len(columns):
            raise ValueError(f"row {number} has {len(row)} cells under {len(columns)} columns")
    return [dict(zip(columns, map(unguard, row), strict=True)) for row in rows]


def unguard(cell: str) -> str:
    """Take off the apostrophe that keeps a spreadsheet from running a cell."""
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def _write(names: Sequence[str], columns: Sequence[Sequence[Cell]]) -> bytes:
    """The bytes that `csv.writer` gives. It takes seconds over a large tree's tables, a character at a time."""
    fields = [_fields(name, cells) for name, cells in zip(names, columns, strict=True)]
    rows = chain([",".join(map(_quoted, names))], map(",".join, zip(*fields, strict=True)))
    return b"".join([codecs.BOM_UTF8, *((row or '""').encode(errors="backslashreplace") + b"\r\n" for row in rows)])


def _fields(name: str, cells: Sequence[Cell]) -> Iterable[str]:
    if name == "line" or name.endswith("_line"):
        return [str(cell) if type(cell) is int and cell else _field(cell or "") for cell in cells]
    if set(map(type, cells)) != {str}:  # 1, 1.0 and True would be one key
        return map(_field, cells)
    return map({cell: _field(cell) for cell in set(cells)}.__getitem__, cells)


def _field(cell: Cell) -> str:
    if isinstance(cell, tuple):
        cell = write_list(cell)
    if isinstance(cell, str):
        return _quoted(f"'{clip(cell)}" if _FORMULA.match(cell) else clip(cell))
    return "" if cell is None else str(cell).lower()


def _quoted(text: str) -> str:
    if '"' in text:
        return '"{}"'.format(text.replace('"', '""'))
    return f'"{text}"' if "," in text or "\n" in text or "\r" in text else text
