"""The lines of code, as against comments and strings, that have a word."""

import re
from collections.abc import Iterator

from valhalla_audit.index.index import Index
from valhalla_audit.syntax.lexical import blank_comments_and_literals

_PYTHON_TEXT = re.compile(
    rb"""#.*|(?<![fF])(?<![fF][rR])(?:("{3}|'{3})(?s:\\.|.)*?\1|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')"""
    rb"""|(?P<formatted>("{3}|'{3})(?s:\\.|.)*?\3|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')"""
)


class TextMentions:
    def __init__(self, index: Index) -> None:
        self.index = index
        self._code: dict[str, bytes] = {}

    def code(self, path: str) -> bytes:
        """A file's text with the same lines. An f-string stays, since it may hold code."""
        if path not in self._code:
            text = self.index.snapshot.text(path)
            if self.index.snapshot.files[path].language == "cpp":
                self._code[path] = blank_comments_and_literals(text)
            else:
                self._code[path] = _PYTHON_TEXT.sub(lambda m: m["formatted"] or b"\n" * m[0].count(b"\n"), text)
        return self._code[path]

    def lines(self, path: str, word: str, before: str = "", after: str = "") -> Iterator[int]:
        """The lines that have a word. `before` is a pattern that looks behind it, and `after` one that looks ahead."""
        code, line, done = self.code(path), 1, 0
        spelled = re.escape(word)
        for match in re.finditer(rf"{spelled}(?<!\w{spelled}){before.format(spelled)}\b{after}".encode(), code):
            if (passed := code.count(b"\n", done, match.start())) or not done:
                line += passed
                yield line
            done = match.end()
