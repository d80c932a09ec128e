"""The logical lines of a Cython file: where each statement starts and ends, and which others it holds."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from msgspec import Struct

MAX_NESTING = 90  # of brackets or of blocks. The parser recurses in C

_TEXT = re.compile(
    r"""#[^\n]*|("{3}|'{3})(?:\\.|[^\\])*?(?:\1|\Z)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL
)
_DEFINITION = re.compile(r"\s*(?:async\s+def|def|cdef|cpdef|ctypedef|class)\s")
_BRACKET = re.compile(r"[(\[{]|[)\]}]")


class Statement(Struct):
    """One logical line. Rows count from 0: `last` ends the statement itself, and `end` the block under it.

    `code` is on one line, without comments and without what strings hold.
    """

    first: int
    last: int
    end: int
    indent: int
    code: str
    parent: "Statement | None" = None
    nesting: int = 0

    def around(self) -> Iterator["Statement"]:
        """The statements that enclose this one, the innermost first."""
        outer = self.parent
        while outer:
            yield outer
            outer = outer.parent


class CythonOutline:
    def __init__(self, text: str) -> None:
        self.statements = list(_logical_lines(_TEXT.sub(_emptied, text).split("\n")))
        opened: list[Statement] = []
        for statement in self.statements:
            while opened and opened[-1].indent >= statement.indent:
                opened.pop()
            statement.parent = opened[-1] if opened else None
            statement.nesting += len(opened)
            for outer in opened[:MAX_NESTING]:
                outer.end = statement.last
            opened.append(statement)
        self._starts = [each.first for each in self.statements]

    def at(self, row: int) -> Statement:
        """The statement that has a row, or else the one before it."""
        return self.statements[max(bisect_right(self._starts, row) - 1, 0)]

    def decorated(self, row: int) -> Statement:
        """The statement at a row; for a decorator, the one that it stands above."""
        at = max(bisect_right(self._starts, row) - 1, 0)
        while self.statements[at].code.startswith("@") and at + 1 < len(self.statements):
            at += 1
        return self.statements[at]


def _emptied(match: re.Match[str]) -> str:
    return "" if match[0][0] == "#" else '"' + "\\\n" * match[0].count("\n") + '"'


def _logical_lines(rows: list[str]) -> Iterator[Statement]:
    """Join rows into statements. A definition starts one even inside a bracket, so that a mistake hides little."""
    current, depth, is_continued = None, 0, False
    for number, row in enumerate(rows):
        if not row.strip():
            is_continued = False
            continue
        if current is None or not (is_continued or (depth > 0 and not _DEFINITION.match(row))):
            yield from filter(None, [current])
            indent = row[: len(row) - len(row.lstrip())]
            current, depth = Statement(number, number, number, len(indent.expandtabs()), ""), 0
        is_continued = row.rstrip().endswith("\\")
        current.last = current.end = number
        current.code = f"{current.code} {row.rstrip().removesuffix(chr(92)).strip()}".strip()
        for bracket in _BRACKET.findall(row):
            depth += 1 if bracket in "([{" else -1
            current.nesting = max(current.nesting, depth)
    yield from filter(None, [current])
