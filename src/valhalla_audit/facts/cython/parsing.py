"""Parse Cython with its own parser, which is told to evaluate nothing and to open no file.

The parser ends at the first mistake, so the statement that has one is taken out and the rest is parsed again.
"""

import re
from collections.abc import Iterator
from io import StringIO
from typing import Any

from Cython.Compiler import Errors, Parsing
from Cython.Compiler.Scanning import PyrexScanner, StringSourceDescriptor
from Cython.Compiler.TreeFragment import StringParseContext

from valhalla_audit.facts.cython.outline import MAX_NESTING, CythonOutline, Statement
from valhalla_audit.model.coverage import Gap

Node = Any  # one of Cython's, which have no type annotations

UNREAD = "__unread__"  # is called in place of a statement that could not be parsed
MAX_MISTAKES = 12  # in one statement of the module, with all that it holds

_NAME = "module"
_FUNCTION = re.compile(r"(?:async +)?(?:def|cp?def(?! +(?:class|extern|cppclass|struct|union|enum)\b))\b.*\(")
_CHOICE = re.compile(r"(IF|ELIF|ELSE)\b *(.*):$")
_INCLUDE = re.compile(r"""\s*include\s*(["'])(.*?)\1""")
_GOES_ON = re.compile(r"(?:else|elif|except|finally)\b")


class Parsed:
    """A parsed file: the nodes of its `body`, its `includes` and its `gaps`.

    `lines` has the line of the file that each row of the text stands for. The branches of a compile-time `IF` come one
    after the other, and `condition` tells them apart.
    """

    def __init__(self, text: str, lines: list[int], is_pxd: bool) -> None:
        self.includes: list[str] = []
        self.gaps: set[Gap] = set()
        self._lines = lines
        self._outline = CythonOutline(text)
        self._rows = text.split("\n")
        self._conditions: dict[int, str] = {}
        self._dialects = [(is_pxd, 3), (is_pxd, 2), (not is_pxd, 3)]  # a `.pxi` file may be included in either
        self._prepare()
        whole = self._attempt(0, len(self._rows) - 1)
        self.body: list[Node] = (
            [node for span in self._spans() for node in self._mended(*span)] if isinstance(whole, int) else [whole]
        )

    def line(self, node: Node) -> int:
        return self._line(node.pos[1] - 1)

    def lines_of(self, node: Node, name: str) -> tuple[int, int]:
        """The line of a definition's name, and its last."""
        statement = self._outline.decorated(node.pos[1] - 1)
        named = re.compile(rf"\b{re.escape(name)}\b")
        rows = range(statement.first, statement.last + 1)
        first = self._line(next((row for row in rows if named.search(self._rows[row])), statement.first))
        return first, max(self._lines[statement.first : statement.end + 1])

    def condition(self, node: Node) -> str:
        return self._conditions.get(self._outline.at(node.pos[1] - 1).first, "") if self._conditions else ""

    def header(self, node: Node) -> str:
        """What follows a function's name."""
        code = self._outline.decorated(node.pos[1] - 1).code
        return code[code.find("(") : code.rfind(":")]

    def _line(self, row: int) -> int:
        return self._lines[min(max(row, 0), len(self._lines) - 1)]

    def _prepare(self) -> None:
        """Rewrite what the parser would otherwise evaluate or pass over: `DEF`, `IF` and `include`."""
        rows, tests, indents = self._rows, dict[int, list[str]](), dict[int, int]()
        failed: dict[int, list[str]] = {}  # by indentation: the negated tests of the branches so far
        for statement in self._outline.statements:
            around = list(statement.around()) if statement.nesting <= MAX_NESTING else []
            if statement.nesting > MAX_NESTING:
                self._take_out(statement, "nested too deeply")
                continue
            in_function = any(_FUNCTION.match(each.code) for each in around)
            choices = [each for each in around if each.first in tests]
            if choices:
                self._conditions[statement.first] = " && ".join(
                    part for each in reversed(choices) for part in tests[each.first]
                )
                shift = sum(indents.setdefault(each.first, statement.indent - each.indent) for each in choices)
                rows[statement.first] = " " * (statement.indent - shift) + rows[statement.first].lstrip()
            if choice := _CHOICE.match(statement.code):
                test = " ".join(" ".join(rows[statement.first : statement.last + 1]).split())
                if in_function:
                    self._replace(statement, "else:" if choice[1] == "ELSE" else f"{choice[1].lower()} {_NAME}:")
                else:
                    earlier = [] if choice[1] == "IF" else failed.get(statement.indent, [])
                    own = [f"({test.removeprefix(choice[1]).rpartition(':')[0].strip()})"] * (choice[1] != "ELSE")
                    tests[statement.first] = [*earlier, *own]
                    failed[statement.indent] = [*earlier, *(f"!{each}" for each in own)]
                    self._replace(statement, "pass")
            elif statement.code.startswith("DEF "):
                rows[statement.first] = re.sub(r"DEF\s+", "", rows[statement.first], count=1)
            elif included := _INCLUDE.match(rows[statement.first]):
                if all(each.first in tests or each.code.startswith(("if ", "else", "elif ")) for each in around):
                    self.includes.append(included[2])
                else:
                    self._take_out(statement, "an include inside a definition is not read")

    def _replace(self, statement: Statement, code: str, last: int | None = None) -> None:
        row, last = self._rows[statement.first], statement.last if last is None else last
        indent = row[: len(row) - len(row.lstrip())]
        self._rows[statement.first : last + 1] = [indent + code, *[""] * (last - statement.first)]

    def _take_out(self, statement: Statement, reason: str) -> None:
        if self._rows[statement.first].strip():
            in_function = any(_FUNCTION.match(each.code) for each in statement.around())
            self._replace(statement, f"{UNREAD}()" if in_function else "pass", statement.end)
            self._add_gap(statement.first, statement.end, reason)

    def _add_gap(self, first: int, last: int, reason: str) -> None:
        self.gaps.add(Gap(self._line(first), max(self._line(first), self._line(last)), reason))

    def _spans(self) -> Iterator[tuple[int, int]]:
        """The rows of each statement of the module, with its decorators and its further clauses."""
        outermost = [each for each in self._outline.statements if each.parent is None]
        starts = [
            each.first
            for before, each in zip([None, *outermost], outermost, strict=False)
            if not before or not (before.code.startswith("@") or _GOES_ON.match(each.code))
        ]
        return zip(starts, [*(each - 1 for each in starts[1:]), len(self._rows) - 1], strict=False)

    def _mended(self, first: int, last: int) -> Iterator[Node]:
        blamed: Statement | None = None
        for _ in range(MAX_MISTAKES):
            found = self._attempt(first, last)
            if not isinstance(found, int):
                yield found
                return
            statement = self._outline.at(min(max(found, first), last))
            is_again = blamed is not None and blamed.first <= statement.first <= blamed.end
            blamed = blamed.parent if blamed and is_again else statement
            if blamed is None:
                break
            self._take_out(blamed, "syntax error")
        self._add_gap(first, max(self._outline.at(last).last, first), "syntax error")

    def _attempt(self, first: int, last: int) -> Node | int:
        """The statements of some rows; or the row of the mistake that the likeliest dialect met."""
        text, mistakes = "\n".join(self._rows[first : last + 1]) + "\n", []
        for is_pxd, level in self._dialects:
            try:
                return _parse(text, first + 1, is_pxd, level)
            except Errors.CompileError as error:
                mistakes.append(error.position[1] - 1 if error.position else first)
            except Exception:  # the parser is written for code that compiles, and may fail in any way on other text
                mistakes.append(first)
        return max(mistakes)


def _parse(text: str, line: int, is_pxd: bool, level: int) -> Node:
    Errors.init_thread()
    context, source = StringParseContext(_NAME, cpp=True), StringSourceDescriptor(_NAME, text)
    context.set_language_level(level)
    with Errors.local_errors(ignore=True):
        scanner = PyrexScanner(
            StringIO(text), source, source_encoding="UTF-8", scope=context.find_module(_NAME), context=context,
            parse_comments=False, initial_pos=(source, line, 0),
        )  # fmt: skip
        scanner.compile_time_eval = 0
        return Parsing.p_module(scanner, is_pxd, _NAME).body


def kind(node: Node) -> str:
    return type(node).__name__.removesuffix("Node")


def flattened(node: Node) -> Iterator[Node]:
    """The statements of a block."""
    if isinstance(node, list) or kind(node) == "StatList":
        for each in node if isinstance(node, list) else node.stats:
            yield from flattened(each)
    elif node is not None:
        yield node


def children(node: Node) -> list[Node]:
    found = (getattr(node, name, None) for name in getattr(node, "child_attrs", None) or ())
    return [each for child in found for each in (child if isinstance(child, list) else [child]) if hasattr(each, "pos")]
