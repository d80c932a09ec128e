"""Finds the row of `lifecycle.csv` that a frame stands on."""

from collections import defaultdict
from collections.abc import Iterable

from valhalla_audit.locate.binary import CodePlace, is_same_file
from valhalla_audit.locate.demangled import comparable
from valhalla_audit.model.lifecycle import Allocation

_CALL_LINES = 4  # of a call that is spread over lines, a compiler may record any


class AllocationSites:
    def __init__(self, allocations: Iterable[Allocation]) -> None:
        self._by_function: dict[str, list[Allocation]] = defaultdict(list)
        self._by_line: dict[int, list[Allocation]] = defaultdict(list)
        for site in allocations:
            self._by_function[comparable(site.function)].append(site)
            self._by_line[site.line].append(site)

    def at(self, frame: CodePlace) -> Allocation | None:
        """The row for a stack frame: by line or, where the frame has none, by function if that has only one row."""
        in_function = self._by_function.get(frame.name, []) if frame.name else []
        if not frame.line:
            return in_function[0] if len(in_function) == 1 else None
        near = [site for site in in_function if abs(site.line - frame.line) <= _CALL_LINES]
        here = (site for site in (*self._by_line.get(frame.line, ()), *near) if is_same_file(frame.path, site.path))
        return min(here, key=lambda site: abs(site.line - frame.line), default=None)

    def under(self, frames: Iterable[CodePlace]) -> Allocation | None:
        """The innermost row on a stack; when that only hands its block on, the row of the caller that takes it."""
        found = None
        for frame in frames:
            site = self.at(frame)
            if found and not site:
                break
            found = site
            if site and site.verdict != "returned":
                break
        return found
