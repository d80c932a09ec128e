"""The patterns of paths that templates hold."""

from collections.abc import Sequence

from valhalla_audit.source.selection import path_matcher


class PathPatterns:
    """Patterns as in `.gitignore`. With none, every path matches."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._match = path_matcher(patterns)

    def __contains__(self, path: str) -> bool:
        return self._match is None or self._match(path)
