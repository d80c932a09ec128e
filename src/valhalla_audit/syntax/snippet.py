"""A piece of C++ in a form that can be expanded and rewritten freely, and still knows its lines.

Each line starts with a mark: one character, from planes that Unicode leaves unused, that holds the line's number.
Marks travel with the text through macro arguments. Each string literal is a quoted index into a table, so no
bracket, comma or word in a snippet is inside a literal.
"""

import re
from collections.abc import Iterator

from valhalla_audit.syntax.lexical import COMMENT_OR_LITERAL, DIRECTIVE_REST, STRAY_SPACES

_FIRST_MARK, _LAST_MARK = 0x40000, 0x10FFFF
MAX_LINE = _LAST_MARK - _FIRST_MARK
MARK = r"[\U00040000-\U0010ffff]"
SPACE = r"[\s\U00040000-\U0010ffff]"

_MARK = re.compile(f"({MARK})")
_STRAY_SPACE = re.compile(f"[{STRAY_SPACES}]")
_LEXEME = re.compile(COMMENT_OR_LITERAL, re.DOTALL)
_PREFIX = re.compile(r"""\b(?:(?:u8|[uUL])R?|R)(?=["']\d+["'])""")
_INDEX = re.compile(r"""(["'])(\d+)\1""")
_DIRECTIVE = re.compile(r"^[ \t]*#(?:[^\n]*\\[ \t]*\n)*[^\n]*", re.MULTILINE)
_LONG_COMMENT_IN_DIRECTIVE = re.compile(r"^[ \t]*#[^\n]*/\*(?![^\n]*\*/)", re.MULTILINE)
_WHOLE_DIRECTIVE = re.compile(rf"(?m:^)[ \t]*(?P<directive>#){DIRECTIVE_REST}|{COMMENT_OR_LITERAL}", re.DOTALL)
_BRACKET_OR_COMMA = re.compile(r"[(),]")
_ANY_BRACKET_OR_COMMA = re.compile(r"[(){}\[\],]")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\n": "", '"': '"', "'": "'", "\\": "\\"}


def mark(line: int) -> str:
    return chr(_FIRST_MARK + min(line, MAX_LINE))


def line_at(snippet: str, position: int, default: int) -> int:
    """The line of the last mark before `position`."""
    for index in range(position - 1, -1, -1):
        if (code := ord(snippet[index])) >= _FIRST_MARK:
            return code - _FIRST_MARK
    return default


def unmarked(snippet: str) -> str:
    return " ".join(_MARK.sub(" ", snippet).split())


def render(snippet: str) -> tuple[bytes, list[int]]:
    """Text for the parser, and the source line of each of its rows."""
    parts = _MARK.split(snippet.replace("\n", " "))  # a macro's body may hold line breaks, which are no rows
    lines = [ord(part) - _FIRST_MARK for part in parts[1::2]]
    return "\n".join(parts[::2]).encode(), [lines[0] if lines else 1, *lines]


def arguments(snippet: str, start: int, every_bracket: bool = False) -> tuple[list[str], int] | None:
    """The arguments in the parentheses at `start`, and the offset after them. Only `()` hide a macro's commas."""
    found, depth, begin = [], 0, start + 1
    for match in (_ANY_BRACKET_OR_COMMA if every_bracket else _BRACKET_OR_COMMA).finditer(snippet, start):
        if match[0] in "({[":
            depth += 1
            continue
        if depth == 1:
            found.append(snippet[begin : match.start()])
            begin = match.end()
        depth -= match[0] != ","
        if depth == 0:
            return found, begin
    return None


class Literals:
    """The table of string and character literals that snippets refer to."""

    def __init__(self) -> None:
        self._indexes: dict[str, int] = {}
        self._values: list[str] = []

    def quote(self, value: str, quote: str = '"') -> str:
        index = self._indexes.setdefault(value, len(self._values))
        if index == len(self._values):
            self._values.append(value)
        return f"{quote}{index}{quote}"

    def values(self, text: str) -> Iterator[str]:
        return (self._values[int(match[2])] for match in _INDEX.finditer(text) if int(match[2]) < len(self._values))

    def restore(self, snippet: str) -> str:
        """Plain text on one line, with its literals back in it."""
        return _INDEX.sub(lambda match: match[1] + "".join(self.values(match[0])) + match[1], unmarked(snippet))

    def extract(self, text: str) -> str:
        """Text without its comments, and with its literals in the table. It keeps its line breaks."""
        code = _PREFIX.sub("", _LEXEME.sub(self._replace, _MARK.sub(" ", text)))
        return code if code.isascii() and "\0" not in code else _STRAY_SPACE.sub(" ", code)

    def snippet(self, text: str, line: int) -> str:
        """A snippet of source text that starts on `line`, without its preprocessor lines."""
        if "#" in text and _LONG_COMMENT_IN_DIRECTIVE.search(text):
            text = _WHOLE_DIRECTIVE.sub(lambda each: "\n" * each[0].count("\n") if each["directive"] else each[0], text)
        text = self.extract(text)
        if "#" in text:
            text = _DIRECTIVE.sub(lambda match: "\n" * match[0].count("\n"), text)
        rows = text.replace("\\\n", "\n").split("\n")
        return "".join([mark(number) + row for number, whole in enumerate(rows, line) if (row := whole.strip())])

    def _replace(self, match: re.Match[str]) -> str:
        text = match[0]
        breaks = "\n" * text.count("\n")
        if text[0] == "/":
            return " " + ("\\\n" * len(breaks) if "\\\n" in text else breaks)
        if match["fence"] is not None:
            return self.quote(text[len(match["fence"]) + 2 : -len(match["fence"]) - 2]) + breaks
        value = _ESCAPE.sub(lambda escape: _ESCAPED.get(escape[1], escape[0]), text[1:-1])
        return self.quote(value, text[0]) + breaks.replace("\n", "\\\n")
