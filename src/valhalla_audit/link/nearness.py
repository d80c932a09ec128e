"""Choose between files that offer the same name."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeVar

from valhalla_audit.source.selection import path_matcher

T = TypeVar("T")


def shared_folders(first: str, second: str) -> int:
    """How many leading folders two paths have in common."""
    count = 0
    for one, other in zip(first.split("/")[:-1], second.split("/")[:-1], strict=False):
        if one != other:
            break
        count += 1
    return count


class Nearness:
    """Ranks candidates by where their files lie, as seen from the file that refers to them.

    `secondary` holds the patterns of folders that lose to any other, seen from outside them.
    """

    def __init__(self, secondary: Sequence[str]) -> None:
        self._patterns = secondary
        self._areas: dict[str, int] = {}

    @cached_property
    def _matchers(self) -> list[Callable[[str], bool]]:
        return [matches for pattern in self._patterns if (matches := path_matcher([pattern]))]

    def area(self, path: str) -> int:
        """0 outside every secondary folder, else a number for the one that holds the path."""
        if path not in self._areas:
            self._areas[path] = next((n for n, matches in enumerate(self._matchers, 1) if matches(path)), 0)
        return self._areas[path]

    def preferred(self, origin: str, items: Sequence[T], path_of: Callable[[T], str]) -> list[T]:
        """The items in the origin's own area; failing that, those in no secondary folder; failing that, all."""
        if len(items) > 1 and self._patterns:
            for area in (self.area(origin), 0):
                if chosen := [item for item in items if self.area(path_of(item)) == area]:
                    return chosen
        return list(items)

    def nearest(self, origin: str, items: Sequence[T], path_of: Callable[[T], str]) -> list[T]:
        """The `preferred` items that share the most folders with the origin."""
        chosen = self.preferred(origin, items, path_of)
        if len(chosen) < 2:
            return chosen
        scores = [shared_folders(origin, path_of(item)) for item in chosen]
        best = max(scores)
        return [item for item, score in zip(chosen, scores, strict=True) if score == best]
