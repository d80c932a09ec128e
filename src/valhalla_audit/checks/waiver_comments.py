"""Read waivers from comments: `// valhalla: waive RULE, RULE -- reason`, or the same after `#`."""

import re
from collections.abc import Iterator

from msgspec import Struct

from valhalla_audit.syntax.lexical import COMMENT_OR_LITERAL, Lines, spaces

_PYTHON = r'''#[^\n]*|"""(?:[^\\]|\\.)*?"""|'{3}(?:[^\\]|\\.)*?'{3}|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*\''''
_PIECES = {
    True: re.compile(COMMENT_OR_LITERAL.encode(), re.DOTALL),
    False: re.compile(_PYTHON.encode(), re.DOTALL),
}
_MARKER = re.compile(r"valhalla\s*[:：]\s*waive\b(.*)", re.IGNORECASE)
# Editors and input methods turn `--` into a dash, and give full-width commas and colons.
_BEFORE_REASON = re.compile(r"--|[–—：]|:(?:\s|$)|\s-\s")
_BETWEEN_RULES = re.compile(r"[\s,，、]+")


class WaiverComment(Struct, frozen=True):
    """`covers` is the comment's own line when it follows code, and else the next line of code, which is `code`."""

    line: int
    rules: tuple[str, ...]
    reason: str
    covers: int
    code: str


def waiver_comments(text: bytes, cpp: bool) -> Iterator[WaiverComment]:
    comments = [piece for piece in _PIECES[cpp].finditer(text) if piece[0][:1] in b"/#"]
    blanked = bytearray(text)
    for comment in comments:
        blanked[comment.start() : comment.end()] = spaces(comment[0])
    code = blanked.split(b"\n")
    lines = Lines(text)
    for comment in comments:
        for line, words in enumerate(comment[0].decode().removesuffix("*/").split("\n"), lines.at(comment.start())):
            if marker := _MARKER.search(words):
                rules, *reason = _BEFORE_REASON.split(marker[1], maxsplit=1)
                covers = next((number for number in range(line, len(code) + 1) if code[number - 1].strip()), line)
                named = tuple(filter(None, _BETWEEN_RULES.split(rules)))
                yield WaiverComment(line, named, "".join(reason).strip(" \t—"), covers, code[covers - 1].decode())
