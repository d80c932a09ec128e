"""Where a tree spells a name, as a whole word and outside comments."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property, lru_cache

from valhalla_audit.index.index import Index
from valhalla_audit.model.anchors import Place
from valhalla_audit.model.encoding import is_binary
from valhalla_audit.source.selection import LANGUAGES, suffix_of
from valhalla_audit.source.tree import UnreadableError
from valhalla_audit.syntax.lexical import blank_comments, spaces

_PROSE = (".md", ".markdown", ".rst", ".txt", ".adoc", ".html", ".svg", ".drawio", ".puml", ".ipynb", ".po", ".log")
_HASH_COMMENTS = (".sh", ".cmake", ".txt", ".yaml", ".yml", ".toml")
_PYTHON_LEXEME = re.compile(
    rb"""(\#[^\n]*|^[ \t]*[rRuU]?(?:\"\"\".*?\"\"\"|'''.*?'''))"""
    rb"""|\"\"\".*?\"\"\"|'''.*?'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""",
    re.DOTALL | re.MULTILINE,
)
_WORDS_ONLY = re.sub(rb"\W", b" ", bytes(range(256)))
_FILES_KEPT = 512
_FILES_SAMPLED = 8


class Usage:
    """Searches the tree's text for words, in the audited code and beyond it.

    `wanted` holds every word that will be asked about, so that the files beyond the audit are read only once. A
    document among the tree's files, or a copy of one, is no evidence for itself: prose never counts.
    """

    def __init__(self, index: Index, wanted: Collection[str], documents: Collection[str]) -> None:
        self._index = index
        self._tree = index.snapshot.tree
        self._wanted = {word.encode() for word in wanted}
        self._documents = documents
        self.code = lru_cache(_FILES_KEPT)(self._code)

    def spelled(self, text: str) -> Place | None:
        """The first place in the audited code that spells a text."""
        return self._first(text, self.files_with(*_words(text)))

    def files_with(self, *words: str) -> list[str]:
        return _common(map(self._index.mentioning, words))

    def is_called(self, word: str) -> bool:
        call = re.compile(rb"\b%s\s*\(" % re.escape(word.encode()))
        return any(call.search(self.code(path)) for path in self.files_with(word)[:_FILES_SAMPLED])

    def spelled_elsewhere(self, text: str) -> Place | None:
        """The first place outside the audit that spells a text: in tests, vendored code, schemas or build files."""
        return self._first(text, _common(self._beyond.get(word.encode(), []) for word in _words(text)))

    def commented(self, word: str) -> str:
        """A file that has the word anywhere, even in a comment; empty when none does."""
        return next(iter(self._index.mentioning(word) or self._beyond.get(word.encode(), [])), "")

    def lines_with(self, text: str, path: str) -> Iterator[int]:
        code, line, counted = self.code(path), 1, 0
        needle = re.escape(text.encode())
        for match in re.finditer(rb"%s(?<!\w%s)(?!\w)" % (needle, needle), code):
            line += code.count(b"\n", counted, match.start())
            counted = match.start()
            yield line

    def _first(self, text: str, paths: Iterable[str]) -> Place | None:
        return next((Place(path, line) for path in paths for line in self.lines_with(text, path)), None)

    def _code(self, path: str) -> bytes:
        text, suffix = self._tree.text(path), suffix_of(path)
        if LANGUAGES.get(suffix) == "cpp" or suffix == ".proto":
            return blank_comments(text)
        if suffix in LANGUAGES or suffix in _HASH_COMMENTS:
            return _PYTHON_LEXEME.sub(lambda match: spaces(match[0]) if match[1] else match[0], text)
        return text

    @cached_property
    def _beyond(self) -> dict[bytes, list[str]]:
        found = defaultdict(list)
        for path in self._tree.paths:
            prose = suffix_of(path) in _PROSE and not path.endswith("CMakeLists.txt")
            if prose or path in self._index.snapshot.files or path in self._documents:
                continue
            try:
                raw = self._tree.raw(path)
            except UnreadableError:
                continue
            for word in () if is_binary(raw) else self._wanted.intersection(raw.translate(_WORDS_ONLY).split()):
                found[word].append(path)
        return found


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text, re.ASCII)


def _common(lists: Iterable[list[str]]) -> list[str]:
    shortest, *others = sorted(lists, key=len) or [[]]
    shared = set(shortest).intersection(*others)
    return [path for path in shortest if path in shared]
