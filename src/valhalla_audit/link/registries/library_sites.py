"""Registrations that Python makes by calling a library from outside the tree."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from valhalla_audit.index.derived import StoredTable
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.frames import Expansion, FrameEdge, FrameStop
from valhalla_audit.link.python.library_calls import LibraryCall
from valhalla_audit.link.registries.entries import RegistryEntry
from valhalla_audit.link.registries.patterns import PathPatterns
from valhalla_audit.link.registries.python_sites import PythonSide
from valhalla_audit.link.registries.targets import line_naming
from valhalla_audit.model.chain import Confidence
from valhalla_audit.templates.registries import Registry

Calls = StoredTable[list[LibraryCall]]


def stored_calls(cpp: CppResolver, find: Callable[[], list[LibraryCall]]) -> Calls:
    """The cached result of the search for such calls. One search serves every table."""

    def by_file(calls: list[LibraryCall]) -> dict[str, object]:
        return {path: [each for each in calls if each.path == path] for path in {each.path for each in calls}}

    return StoredTable(cpp.index.derived, "library calls", list[LibraryCall], find, by_file)


class LibraryMatcher:
    def __init__(self, cpp: CppResolver, registry: Registry, calls: Calls, python: Callable[[], PythonSide]) -> None:
        self._cpp = cpp
        self._registry = registry
        self._calls = calls
        self._python = python

    def entries(self) -> Iterator[RegistryEntry]:
        paths = PathPatterns(self._registry.paths)
        return (_entry(each) for each in self._calls.read() if each.table == self._registry.id and each.path in paths)

    def resolve(self, entry: RegistryEntry) -> Expansion:
        python, result = self._python(), Expansion()
        calls = [each for each in self._calls.read(entry.path) if each.path == entry.path and _entry(each) == entry]
        targets = list(dict.fromkeys(target for each in calls for target in each.targets))
        for place, trail in targets:
            if frame := python.at(place.path, place.line):
                line = line_naming(self._cpp, place.note, entry.path, entry.line, entry.end_line)
                written = self._cpp.words_on(entry.path, entry.line)
                token = place.note if line else entry.short_key if entry.short_key in written else "".join(written[:1])
                sureness: Confidence = "possible" if targets[1:] else "exact"
                via = () if line else trail or (place,)
                result.edges.append(
                    FrameEdge(frame, "registry", sureness, entry.path, line or entry.line, token, via=via)
                )
        if not result.edges and self._registry.target is not None:
            detail = "the registered function is only known at run time"
            result.stops.append(FrameStop(entry.key, "dynamic", entry.path, entry.line, detail, through_value=True))
        return result


def _entry(call: LibraryCall) -> RegistryEntry:
    target = "".join(place.note for place, _ in call.targets[:1])
    return RegistryEntry(
        call.table, call.key, call.path, call.line, call.end_line, "", call.label, call.overload, target
    )
