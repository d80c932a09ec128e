"""Reads a CSV of operator times, as a profiler wrote it or as a spreadsheet saved it again."""

import csv
import re

from msgspec import Struct

from valhalla_audit.model.text import counted, shortened
from valhalla_audit.pack.heat.timings import LONGEST_TIME, ProfileError, Side, Timing, operator_of
from valhalla_audit.pack.sheets import Row, find_table

# Headers are compared by their letters alone, and the first of each list that a file has is used.
_NAMES = ("optype", "kerneltype", "type", "fullopname", "opfullname", "fullkernelname", "opname", "name")
_TOTALS = ("optotaltime", "totaltime", "totalcomputetime", "executiontime")
_MEANS = ("taskduration", "tasktime", "duration", "avgexecutiontime")
_COUNTS = ("opoccurrences", "typeoccurrences", "executionfrequency", "count")
_PLACES = ("opside", "tasktype", "acceleratorcore")
_IMPLIED_UNITS = {"totaltime": "ms", "totalcomputetime": "ms", "executiontime": "ms", "taskduration": "ms"}
_MICROSECONDS = {"ns": 1e-3, "us": 1.0, "µs": 1.0, "μs": 1.0, "ms": 1e3, "s": 1e6}

_HEADER = re.compile(r"([^(\[（]*)(?:[(\[（]([^)\]）]*))?")
_MEASURE = re.compile("time|duration|percent|proportion", re.IGNORECASE)
_NOT_MEASURED = ("", "n/a", "na", "nan", "null", "none", "-", "#n/a")
_GROUPED = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_DIGITS = r"\+?(?:(?:[1-9]\d{{0,2}}(?:[{group} '’\xa0\u202f]\d{{3}})+|\d+)(?:{mark}\d*)?|{mark}\d+)(?:[eE][+-]?\d+)?"
_NUMBERS = {
    ".": re.compile(_DIGITS.format(group=",", mark=r"\."), re.ASCII),
    ",": re.compile(_DIGITS.format(group=".", mark=","), re.ASCII),
}


class _Layout(Struct, frozen=True, kw_only=True):
    """Which column holds what. A time is that of one run, or the mean of `count` runs, unless `is_total`."""

    header: list[str]
    name: int
    time: int
    unit: str
    is_total: bool
    count: int | None
    place: int | None


def read_operator_table(text: str, file_name: str) -> tuple[list[Timing], str]:
    """The rows' timings, and how they were read."""
    layout, delimiter, rows = _table(text)
    rows = [row for row in rows if _is_data(row, layout)]
    timed = [row for row in rows if row[1][layout.time].lower() not in _NOT_MEASURED]
    mark = _decimal_mark(timed, layout, delimiter)
    timings = [_timing(row, layout, mark, file_name) for row in timed]
    reading = f"{counted(len(timed), 'row')}; times from the column '{layout.header[layout.time]}', in {layout.unit}"
    if not layout.is_total and layout.count is not None:
        reading += f", multiplied by '{layout.header[layout.count]}'"
    if len(rows) > len(timed):
        reading += f"; {counted(len(rows) - len(timed), 'row')} without a time left out"
    return timings, reading


def _table(text: str) -> tuple[_Layout, str, list[Row]]:
    try:
        header, rows, delimiter = find_table(text, _layout) or ([], [], "")
    except csv.Error as error:
        raise ProfileError(str(error)) from None
    if layout := _layout(header):
        return layout, delimiter, rows
    raise ProfileError("it is neither a Chrome trace nor a CSV with a column of operators and one of times")


def _layout(cells: list[str]) -> _Layout | None:
    parts = [_HEADER.findall(cell.lower())[0] for cell in cells]
    keys = [re.sub(r"[\W_]", "", name) for name, _ in parts]

    def first(wanted: tuple[str, ...]) -> int | None:
        return next((keys.index(key) for key in wanted if key in keys), None)

    name, time = first(_NAMES), first(_TOTALS + _MEANS)
    if name is None or time is None:
        return None
    # Only the files that count their runs leave the unit out; in one that lists each run, it would be a guess.
    count = first(_COUNTS)
    unit = parts[time][1].strip() or (_IMPLIED_UNITS.get(keys[time], "") if count is not None else "")
    if unit not in _MICROSECONDS:
        raise ProfileError(f"the column '{cells[time]}' needs a unit of time after its name: (ns), (us), (ms) or (s)")
    is_total = keys[time] in _TOTALS
    return _Layout(header=cells, name=name, time=time, unit=unit, is_total=is_total, count=count, place=first(_PLACES))


def _is_data(row: Row, layout: _Layout) -> bool:
    """Not a note. A lone cell of several lines is none: a stray quote has swallowed the rows after it."""
    line, cells = row
    filled = [cell for cell in cells if cell]
    if len(filled) == 1 and "\n" in filled[0]:
        raise ProfileError(f"a quote before line {line} is never closed")
    if len(filled) == 1:
        return False
    width = len(layout.header)
    if any(cells[width:]) or len(cells) <= max(layout.name, layout.time, layout.count or 0, layout.place or 0):
        raise ProfileError(f"line {line} has {counted(len(cells), 'cell')} under {counted(width, 'column')}")
    return True


def _decimal_mark(rows: list[Row], layout: _Layout, delimiter: str) -> str:
    """`1,234` has two readings. The other measures of the file must settle which, the times before the rest."""
    times = [(line, cells[layout.time]) for line, cells in rows]
    measures = [column for column, name in enumerate(layout.header) if _MEASURE.search(name)]
    others = (cells[column] for _, cells in rows for column in measures if column < len(cells))
    for cell in (*(cell for _, cell in times), *others):
        marks = [mark for mark, number in _NUMBERS.items() if number.fullmatch(cell)]
        if len(marks) == 1:
            return marks[0]
    counts = [(line, cells[layout.count]) for line, cells in rows] if layout.count is not None else []
    for line, cell in times + [(line, cell) for line, cell in counts if _GROUPED.fullmatch(cell)]:
        if _NUMBERS["."].fullmatch(cell) and ("," in cell or ("." in cell and delimiter == ";")):
            raise ProfileError(f"'{cell}' on line {line} may have decimals or thousands; save it without grouping")
    return "."


def _timing(row: Row, layout: _Layout, mark: str, file_name: str) -> Timing:
    _, cells = row
    calls = 1 if layout.count is None else round(_number(row, layout.count, layout, mark))
    time = _number(row, layout.time, layout, mark) * _MICROSECONDS[layout.unit] * (1 if layout.is_total else calls)
    side = _side("" if layout.place is None else cells[layout.place], file_name)
    return Timing(name=operator_of(cells[layout.name]) or "(no name)", side=side, calls=calls, total=time, own=time)


def _number(row: Row, column: int, layout: _Layout, mark: str) -> float:
    line, cells = row
    cell = cells[column]
    if _NUMBERS[mark].fullmatch(cell):
        number = float(re.sub(rf"[^\deE+\-{mark}]", "", cell).replace(",", "."))
        if number < LONGEST_TIME:
            return number
    raise ProfileError(f"'{shortened(cell, 40)}' on line {line} is no value for '{layout.header[column]}'")


def _side(place: str, file_name: str) -> Side:
    """A row may say where it ran. Otherwise the profilers name the file after the processor."""
    if place:
        return "host" if place.lower().startswith("host") else "device"
    processor = file_name.lower().partition("_")[0]
    return "host" if processor == "cpu" else "device" if processor in ("gpu", "aicore", "aicpu") else ""
