"""CSV that is safe to open in a spreadsheet, and that reads back as it was written."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from msgspec import Struct

Cell = str | int | float | bool | None

CELL_LIMIT = 32_000  # Excel holds 32,767 UTF-16 units
CUT = "…"

_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")


def clip(text: str) -> str:
    """Cut text that no spreadsheet cell could hold."""
    if len(text) * 2 <= CELL_LIMIT:
        return text
    units = text.encode("utf-16-le", "surrogatepass")
    return text if len(units) <= 2 * CELL_LIMIT else units[: 2 * CELL_LIMIT - 2].decode("utf-16-le", "ignore") + CUT


def write_table(columns: Sequence[str], rows: Iterable[Sequence[Cell]]) -> bytes:
    """None is left empty, and so is a zero in a column of lines, which means "no line"."""
    lines = [index for index, name in enumerate(columns) if name == "line" or name.endswith("_line")]
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow(columns)
    for row in rows:
        cells = [_guard(cell) for cell in row]
        for index in lines:
            cells[index] = cells[index] or ""
        writer.writerow(cells)
    return stream.getvalue().encode("utf-8-sig", "backslashreplace")


def struct_table(kind: type[Struct], rows: Iterable[Struct], without: Sequence[str] = ()) -> bytes:
    """One column for each field of a struct, in order."""
    columns = [name for name in kind.__struct_fields__ if name not in without]
    return write_table(columns, ([getattr(row, name) for name in columns] for row in rows))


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


def _guard(cell: Cell) -> Cell:
    if isinstance(cell, str):
        return f"'{clip(cell)}" if _FORMULA.match(cell) else clip(cell)
    return str(cell).lower() if isinstance(cell, bool) else cell
