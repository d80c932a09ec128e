"""What a user names, or what a change touches, as the seeds of an impact."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence

import numpy as np

from valhalla_audit.chains.callers import frames_of
from valhalla_audit.facts.cpp.schema import Class, Enum, Fact, Function
from valhalla_audit.graph.arrays import ints
from valhalla_audit.graph.calls import CallGraph
from valhalla_audit.graph.graph import Graph
from valhalla_audit.graph.shapes import checksum
from valhalla_audit.impact.mentions import TextMentions
from valhalla_audit.impact.native import NativeChanges, Span
from valhalla_audit.impact.python import PythonChanges
from valhalla_audit.impact.seeds import Seeds
from valhalla_audit.index.index import Index
from valhalla_audit.link.frames import FixedFrame, Frame
from valhalla_audit.locate.grep import Query, cpp_definitions
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.coverage import NOT_ANALYSED
from valhalla_audit.model.errors import InputError
from valhalla_audit.source.changes import Changes
from valhalla_audit.source.selection import is_cython, kind_of, suffix_of, unread_language
from valhalla_audit.source.snapshot import BUILD_SCRIPTS

_LINES = re.compile(r"(.+):(\d{1,9})(?:-(\d{1,9}))?")
_ALL = (1, 10**9)


class ImpactTargets:
    """Collects the `seeds` of one tree."""

    def __init__(self, graph: Graph, calls: CallGraph) -> None:
        self.seeds = Seeds(graph, calls)
        self.mentions = TextMentions(graph.linker.index)
        self._graph = graph
        self._index = graph.linker.index
        self._native = NativeChanges(self.seeds, self.mentions)
        self._python = PythonChanges(self.seeds, self.mentions)

    def add(self, given: str) -> None:
        """Add a file, a folder, `path:line`, `path:first-last`, or a name."""
        lines = _LINES.fullmatch(given)
        span = (int(lines[2]), int(lines[3] or lines[2])) if lines else _ALL
        paths = self._paths(lines[1] if lines else given)
        if lines and len(paths) == 1 and not 0 < span[0] <= min(span[1], self._length(paths[0])):
            raise InputError(f"{paths[0]} has no line {given.rpartition(':')[2]}")
        for path in paths:
            self._add_lines(path, [span], is_named=len(paths) == 1)
        if not paths and (lines or "/" in given or "\\" in given):
            raise InputError(f"no file or folder named '{lines[1] if lines else given}' in {self._index.snapshot.root}")
        if not paths and not self._add_name(given):
            raise self._graph.linker.unknown(given)

    def add_change(self, base: Index, changes: Changes, paths: Sequence[str]) -> None:
        """The lines in which some files differ from an earlier tree, and what they had there and now lack."""
        moved = set(changes.touched.values())
        for path in paths:
            old = changes.touched.get(path, "" if path in moved or path not in changes.lost else path)
            if path not in changes.lost:
                self._add_lines(path, changes.stretches(path), is_named=False)
            if kind_of(old) == "cpp":
                self._native.add_removed(path, base.cpp(old))
            elif kind_of(old) == "python":
                self._python.add_removed(path, base.python(old))

    def _length(self, path: str) -> int:
        return self._index.snapshot.text(path).count(b"\n") + 1

    def _paths(self, given: str) -> list[str]:
        """The files that a path means: from the source, from the current folder, or as the end of a longer path."""
        root, known = self._index.snapshot.root, self._index.snapshot.tree.paths
        spellings = [posixpath.normpath(given.replace("\\", "/"))]
        with_root = posixpath.abspath(spellings[0])
        spellings += [posixpath.relpath(with_root, root)] * (f"{with_root}/".startswith(f"{root}/"))
        is_name = given.isidentifier() and bool(self._graph.linker.frames(given))
        for path in () if is_name else spellings:
            if found := [each for each in known if path in (each, ".") or each.startswith(f"{path}/")]:
                return found
        found = [each for each in known if each.endswith(f"/{spellings[0]}")] if suffix_of(given) else []
        if len(found) > 1:
            raise InputError(f"'{given}' is ambiguous: give more of the path", "\n".join(found[:12]))
        return found

    def _add_lines(self, path: str, spans: Sequence[Span], is_named: bool) -> None:
        seeds, file = self.seeds, self._index.snapshot.files.get(path)
        if file and file.language != "stub":
            spans = [(first, min(last, self._length(path))) for first, last in spans]
            (self._native if file.language == "cpp" else self._python).add_lines(path, spans)
            unread = (gap for gap in self._index.gaps(path) if _overlaps(gap.line, gap.end_line, spans))
            seeds.gaps += (Step(path, gap.line, f"not read: {gap.reason}") for gap in unread)
        elif len(seeds.calls.in_file(path)):  # a schema
            for first, last in spans:
                seeds.add_code(seeds.calls.at(path, first, last))
        elif language := unread_language(path):
            seeds.gaps.append(Step(path, 0, f"{language}{NOT_ANALYSED}"))
        elif path.endswith(BUILD_SCRIPTS) and path in self._index.snapshot.others:
            seeds.gaps.append(Step(path, 0, "a build script may change what is compiled, and how"))
        elif is_named or (kind_of(path) == "cpp" and self._index.includers(path)):
            reason = next((row.reason for row in self._index.snapshot.skipped if row.path == path), "it is not code")
            seeds.gaps.append(Step(path, 0, f"not read: {reason}"))

    def _add_name(self, name: str) -> bool:
        linker, seeds, query = self._graph.linker, self.seeds, Query(name)
        frames = linker.frames(name)
        if len({frame.symbol.name for frame in frames}) > 1:
            linker.entry(name)  # for its error, which lists them
        for frame in frames:
            self._add_frame(frame)
        if frames and frames[0].symbol.role != "cpp":
            return True
        others = [fact for fact in self._declarations(query) if not isinstance(fact, Function)]
        for fact in others:
            self._native.add_declaration(fact, query.last if isinstance(fact, Enum) and fact.name != query.last else "")
            for method in linker.cpp.definitions.methods(fact) if isinstance(fact, Class) else ():
                self._add_frame(linker.cpp.frame(method))
        defines = linker.cpp.bodies.defines(name)
        for define in defines:
            self._native.add_declaration(define)
        if frames or others or defines:
            return True
        variable = linker.python.variable(name)
        if variable:
            self._python.follow(variable[0], (query.last, "attribute" if variable[1] else "global"), name)
            return True
        outside = np.unique(seeds.calls.stopping[seeds.calls.stops["name"] == checksum(query.last)])
        is_call = [
            any(query.matches(h.name) for h in self._graph.frame(seeds.calls, f).expand().stops) for f in outside
        ]
        if any(is_call):
            seeds.add_users(name, outside[is_call], True)
        return any(is_call)

    def _declarations(self, query: Query) -> Iterator[Fact]:
        """An enumerator comes as its enumeration."""
        for each in cpp_definitions(self._index, query):
            enums = self._index.cpp(each.path).enums if each.kind == "enumerator" else []
            yield from [each.fact] if each.fact else (enum for enum in enums if enum.line <= each.line <= enum.end_line)

    def _add_frame(self, frame: Frame) -> None:
        """A Python class or module stands for all that is in it."""
        symbol = frame.symbol
        if isinstance(frame, FixedFrame) and is_cython(symbol.path):
            for edge in frame.edges:
                self._add_frame(edge.target)
        elif symbol.role == "python" or is_cython(symbol.path):
            here = self.seeds.calls.in_file(symbol.path)
            lines = self.seeds.calls.nodes["line"][here]
            self.seeds.add_code(here[(symbol.line <= lines) & (lines <= symbol.end_line)])
        else:
            twins = (
                [edge.target.symbol for edge in frame.edges if edge.kind == "overload"]
                if isinstance(frame, FixedFrame)
                else []
            )
            self.seeds.add_code(ints(frames_of(self._graph, self.seeds.calls, [symbol, *twins])))
            self.seeds.named.setdefault(symbol.name, set())


def _overlaps(first: int, last: int, spans: Sequence[Span]) -> bool:
    """A file that could not be read at all has its gap at line 0."""
    return not first or any(first <= max(span) and min(span) <= last for span in spans)
