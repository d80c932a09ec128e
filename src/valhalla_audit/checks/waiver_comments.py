"""Read waivers from comments: `// valhalla: waive RULE, RULE -- reason`, or the same after `#`."""

import re
from collections.abc import Iterator

from msgspec import Struct

from valhalla_audit.syntax.lexical import COMMENT_OR_LITERAL, PYTHON_COMMENT_OR_LITERAL, Lines, blank

_PIECES = {
    True: re.compile(COMMENT_OR_LITERAL.encode(), re.DOTALL),
    False: re.compile(PYTHON_COMMENT_OR_LITERAL.encode(), re.DOTALL),
}
_MARKER = re.compile(r"valhalla\s*[:：]\s*waive\b(.*)", re.IGNORECASE)
# Editors and input methods turn `--` into a dash, and give full-width commas and colons.
_BEFORE_REASON = re.compile(r"--|[–—：]|:(?:\s|$)|\s-\s")
_BRACKET = re.compile(rb"[][(){}]")
_BETWEEN_RULES = re.compile(r"[\s,，、]+")


class WaiverComment(Struct, frozen=True):
    """A waiver in a comment. It is about its own line when it follows code, and else about the next line of code.

    A formatter may wrap that line, so it `covers` the first to the last line of the statement there, which is `code`.
    """

    line: int
    rules: tuple[str, ...]
    reason: str
    covers: tuple[int, int]
    code: str


def waiver_comments(text: bytes, cpp: bool) -> Iterator[WaiverComment]:
    pieces = list(_PIECES[cpp].finditer(text))
    comments = [piece for piece in pieces if piece[0][:1] in b"/#"]
    code = blank(text, [each.span() for each in comments]).split(b"\n")
    lines, said = Lines(text), dict[int, str]()
    for comment in comments:
        for line, words in enumerate(comment[0].decode().removesuffix("*/").split("\n"), lines.at(comment.start())):
            said[line] = f"{said.get(line, '')} {words.strip().lstrip('/#*')}"
    marked = {line: marker for line in said if (marker := _MARKER.search(said[line]))}
    statements = _Statements(blank(text, [each.span() for each in pieces]), code, cpp) if marked else None
    for line, marker in marked.items():
        words, last = marker[1], line
        # A formatter may wrap the comment too.
        while (
            not _parted(words)[1] and (last := last + 1) in said and last not in marked and not code[last - 1].strip()
        ):
            words += said[last]
        rules, reason = _parted(words) if _parted(words)[1] else _parted(marker[1])
        at = next((number for number in range(line, len(code) + 1) if code[number - 1].strip()), line)
        first, last = statements.around(at) if statements else (at, at)
        yield WaiverComment(line, rules, reason, (first, last), b"\n".join(code[first - 1 : last]).decode())


def _parted(words: str) -> tuple[tuple[str, ...], str]:
    rules, *reason = _BEFORE_REASON.split(words, maxsplit=1)
    return tuple(filter(None, _BETWEEN_RULES.split(rules))), "".join(reason).strip(" \t—")


class _Statements:
    """Which lines go on in the next. `bare` has neither comments nor literals, and `code` has its literals."""

    def __init__(self, bare: bytes, code: list[bytes], cpp: bool) -> None:
        self._goes_on: set[int] = set()
        self._opened: dict[int, int] = {}  # for a line that only closes a block, the line that opens it
        open_: list[tuple[int, int]] = []
        for number, (line, written) in enumerate(zip(bare.split(b"\n"), code, strict=True), 1):
            for bracket in _BRACKET.findall(line):
                if bracket in b"([{":
                    open_.append((bracket[0], number))
                elif open_ and (start := open_.pop()[1]) and cpp and line.strip() in (b"}", b"};"):
                    self._opened[number] = start
            last = written.strip()[-1:]
            is_inside = bool(open_) and not (cpp and open_[-1][0] == ord("{"))
            is_unfinished = cpp and last not in b";{}:," and not line.lstrip().startswith(b"#")
            if is_inside or is_unfinished or last == b"\\":
                self._goes_on.add(number)

    def around(self, line: int) -> tuple[int, int]:
        first, last = self._opened.get(line, line), line
        while first - 1 in self._goes_on:
            first -= 1
        while last in self._goes_on:
            last += 1
        return first, last
