"""The two kinds of pattern that templates hold: of paths, and of qualified names."""

import re
from collections.abc import Sequence
from fnmatch import translate

from valhalla_audit.source.selection import path_matcher


class Paths:
    """Patterns as in `.gitignore`. With none, every path matches."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._match = path_matcher(patterns)

    def __contains__(self, path: str) -> bool:
        return self._match is None or self._match(path)


class Names:
    """Each pattern may hold `*`, and matches a whole name or its end after a `::` or a dot."""

    def __init__(self, patterns: Sequence[str]) -> None:
        either = "|".join(map(translate, patterns)) or "(?!)"
        self._match = re.compile(rf"(?:.*(?:::|\.))?(?:{either})").match

    def __contains__(self, name: str) -> bool:
        return self._match(name) is not None
