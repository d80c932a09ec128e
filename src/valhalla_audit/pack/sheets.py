"""CSV as a spreadsheet saves it, or as it is pasted: any delimiter, a title above the header, sums below."""

import csv
import io
from collections.abc import Callable, Iterator
from itertools import islice

Row = tuple[int, list[str]]  # the line on which it ends, and its cells

_DELIMITERS = ",;\t|"
_TITLE_ROWS = 50
_SUMS = ("total", "totals", "grand total", "subtotal", "合计", "总计")


def find_table(
    text: str, is_header: Callable[[list[str]], object], strict: bool = False
) -> tuple[list[str], list[Row], str] | None:
    """The header, the rows of data under it and the delimiter; None when no row is a header.

    Raises csv.Error, with the line. With `strict`, a stray quote under the header is one.
    """
    for delimiter in _DELIMITERS:
        stream = io.StringIO(text, newline="")
        for line, header in islice(_rows(stream, delimiter, 0, strict=False), _TITLE_ROWS):
            if is_header(header):
                rows = _rows(stream, delimiter, line, strict)
                return header, [row for row in rows if _is_data(row[1], header)], delimiter
    return None


def _rows(stream: io.StringIO, delimiter: str, lines_read: int, strict: bool) -> Iterator[Row]:
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield lines_read + reader.line_num, cells
    except csv.Error as error:
        raise csv.Error(f"line {lines_read + reader.line_num} is not valid CSV ({error})") from None


def _is_data(cells: list[str], header: list[str]) -> bool:
    """Not the header again, a sum or a Markdown fence."""
    first = next(filter(None, cells))
    return cells != header and first.lower().rstrip(":：") not in _SUMS and not first.startswith("```")
