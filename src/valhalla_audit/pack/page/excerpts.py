"""The lines that a page shows around each place: the whole signature or statement, and a few more on each side.

Brackets are only counted, so a misreading shows too many lines or too few. It never shows a wrong one.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec import Struct

from valhalla_audit.model.text import shortened

_CONTEXTS = (2, 1, 0)  # lines on each side
_BUDGET = 12_000_000  # characters in all, so that the page of a very large tree still opens quickly
_WIDTH = 400
_MOST_ABOVE = 8
_MOST_BELOW = 120  # a kernel may have a hundred parameters, one to a line
_LITERAL = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_NOT_CPP = re.compile(rf"{_LITERAL}|//.*|/\*.*?\*/")
_NOT_PYTHON = re.compile(rf"{_LITERAL}|#.*")


class Excerpts(Struct, frozen=True, array_like=True):
    """Of one file. A run is its first line's number and its text. `spans` has the statements of several lines."""

    runs: list[tuple[int, str]]
    spans: dict[int, tuple[int, int]]


def fitted_excerpts(
    cited: Mapping[str, Iterable[int]], read: Callable[[str], bytes], budget: int = _BUDGET
) -> tuple[int, dict[str, Excerpts]]:
    """With as many lines of context as the budget allows. Statements are whole even beyond it."""
    for context in _CONTEXTS:
        found = {path: excerpts(path, read(path), lines, context) for path, lines in cited.items()}
        if sum(len(text) for each in found.values() for _, text in each.runs) <= budget:
            break
    return context, found


def excerpts(path: str, text: bytes, cited: Iterable[int], context: int = _CONTEXTS[0]) -> Excerpts:
    numbers = sorted(cited)
    lines = text.removesuffix(b"\n").decode().split("\n", numbers[-1] + _MOST_BELOW + context)
    is_python = path.endswith((".py", ".pyi", ".pyx", ".pxd", ".pxi"))
    is_data = path.endswith((".yaml", ".yml", ".toml"))
    spans, windows = {}, []
    for number in (each for each in numbers if each <= len(lines)):
        first = number if is_python or is_data else _first_line(lines, number)
        last = number if is_data else _last_line(lines, number, _NOT_PYTHON if is_python else _NOT_CPP)
        if first != last:
            spans[number] = first, last
        windows.append((max(first - context, 1), last + context))
    return Excerpts([(first, _joined(lines[first - 1 : last])) for first, last in _merged(windows)], spans)


def _first_line(lines: Sequence[str], number: int) -> int:
    """In C++, `template` and the return type may stand above the name."""
    if lines[number - 1].lstrip().startswith((".", "#")):
        return number
    for first in range(number, max(number - _MOST_ABOVE, 1), -1):
        above = lines[first - 2].partition("//")[0].strip()
        if not above or above[0] == "#" or above.endswith((";", "{", "}", ":", "*/", "\\")):
            return first
    return 1 if number <= _MOST_ABOVE else number


def _last_line(lines: Sequence[str], number: int, not_code: re.Pattern[str]) -> int:
    """Where the brackets that the line opens are closed, or where a body starts within them."""
    if lines[number - 1].count("(") <= lines[number - 1].count(")") and lines[number - 1].endswith((";", "{", ")")):
        return number
    depth = 0
    for last in range(number, min(number + _MOST_BELOW, len(lines)) + 1):
        code = not_code.sub("", lines[last - 1]).rstrip(" \t\\")
        depth += code.count("(") - code.count(")")
        if depth <= 0 or (not_code is _NOT_CPP and code.endswith("{") and not code.endswith("= {")):
            return last
    return number


def _merged(windows: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for first, last in sorted(windows):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(merged[-1][1], last)
        else:
            merged.append((first, last))
    return merged


def _joined(lines: Sequence[str]) -> str:
    text = "\n".join(lines)
    return text if max(map(len, lines)) <= _WIDTH else "\n".join(shortened(line, _WIDTH) for line in lines)
