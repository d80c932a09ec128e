"""The two kinds of pattern that templates hold: of paths, and of qualified names."""

import re
from collections.abc import Sequence
from fnmatch import translate
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


class Paths:
    """Patterns as in `.gitignore`. With none, every path matches."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = patterns

    def __contains__(self, path: str) -> bool:
        return not self._patterns or self._spec.match_file(path)

    @cached_property
    def _spec(self) -> "GitIgnoreSpec":
        from pathspec import GitIgnoreSpec

        return GitIgnoreSpec.from_lines(self._patterns)


class Names:
    """Each pattern may hold `*`, and matches a whole name or its end after a `::` or a dot."""

    def __init__(self, patterns: Sequence[str]) -> None:
        either = "|".join(map(translate, patterns)) or "(?!)"
        self._match = re.compile(rf"(?:.*(?:::|\.))?(?:{either})").match

    def __contains__(self, name: str) -> bool:
        return self._match(name) is not None
