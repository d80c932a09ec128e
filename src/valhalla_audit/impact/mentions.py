"""The lines of code, as against comments and strings, that have a word."""

import re
from collections.abc import Iterator

from valhalla_audit.index.index import Index
from valhalla_audit.syntax.lexical import blank_comments_and_literals

_STRING = r"QQQ(?:[^Q\\]++|\\(?s:.)|Q(?!QQ))*+QQQ|Q(?:[^Q\\\n]++|\\.)*+Q"
_PYTHON_TEXT = re.compile("|".join(["#.*", *(_STRING.replace("Q", q) for q in "\"'")]).encode())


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
                self._code[path] = _PYTHON_TEXT.sub(_blanked, text)
        return self._code[path]

    def lines(self, path: str, word: str, before: str = "", after: str = "") -> Iterator[int]:
        """The lines that have a word. `before` is a pattern that looks behind it, and `after` one that looks ahead."""
        spelled = re.escape(word)
        spelling = rf"{spelled}(?<!\w{spelled}){before.format(spelled)}\b"
        if path not in self._code and not re.search(spelling.encode(), self.index.snapshot.text(path)):
            return  # most files that have the word need not be blanked
        code, line, done = self.code(path), 1, 0
        for match in re.finditer(f"{spelling}{after}".encode(), code):
            if (passed := code.count(b"\n", done, match.start())) or not done:
                line += passed
                yield line
            done = match.end()


def _blanked(text: re.Match[bytes]) -> bytes:
    """Only the line ends of a comment or a string, but all of an f-string."""
    is_formatted = text.string[max(text.start() - 2, 0) : text.start()].lower().endswith((b"f", b"fr"))
    return text[0] if is_formatted and text[0][:1] != b"#" else b"\n" * text[0].count(b"\n")
