"""Decide from a tree's paths, and a few of its files, whether a template applies."""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from msgspec import Struct

from valhalla_audit.model.errors import ValhallaError

MAX_FILES_READ = 20


class Detect(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A `[[detect]]` table: a path that ends in `path` (`*` stays inside one name), whose text holds `contains`.

    Only the first few such files are read. With `every`, all are, but only in a tree that no template claims otherwise;
    and the text must then be the first whole words of a line.
    """

    path: str
    contains: str = ""
    every: bool = False


class ListedTree:
    """The paths of a project, and a way to read them."""

    def __init__(self, paths: Sequence[str], read: Callable[[str], bytes]) -> None:
        self.paths = paths
        self.read = read
        # One search of one string is some ten times quicker than a match for each path.
        self._listing = "".join(f"/{path}\n" for path in paths)

    def sign(self, tables: Sequence[Detect]) -> str | None:
        """The first path that satisfies one of the tables."""
        for table in tables:
            for path in islice(self._ending_in(table.path), None if table.every else MAX_FILES_READ):
                if not table.contains or self._holds(path, table):
                    return path
        return None

    def _ending_in(self, pattern: str) -> Iterator[str]:
        expression = "[^/\n]*".join(map(re.escape, f"/{pattern}\n".split("*")))
        for match in re.finditer(expression, self._listing):
            yield self._listing[self._listing.rfind("\n", 0, match.start()) + 2 : match.end() - 1]

    def _holds(self, path: str, table: Detect) -> bool:
        try:
            text, wanted = self.read(path).removeprefix(codecs.BOM_UTF8), table.contains.encode()
        except (OSError, ValhallaError):
            return False
        start = re.compile(rb"^[ \t]*%b\b" % re.escape(wanted), re.MULTILINE)
        return wanted in text and (not table.every or bool(start.search(text)))
