"""What the explorations of one tree share: what is known of outside code, and memoised routines and summaries."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.flow.graph import Point
from valhalla_audit.flow.outside import Outside
from valhalla_audit.flow.paths.exploration import Exploration, ExploredPaths, PathQuery
from valhalla_audit.flow.paths.fixed import FixedValues
from valhalla_audit.flow.paths.routines import Routine
from valhalla_audit.flow.paths.state import S, State
from valhalla_audit.flow.paths.values import Location, Value, meanings
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp.reading import Reading, Selection
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.targets import Targets, targets
from valhalla_audit.link.cpp.words import code_of
from valhalla_audit.templates.schema import Template

MAX_CALLEES = 6  # a call that may run more functions than this is a call of unknown code
MAX_EXIT_DEPTH = 2  # of the helpers around a function that never returns


class Analysis:
    """The entry to the engine, and the caches that all explorations of one tree share."""

    def __init__(self, cpp: CppResolver, settings: Template) -> None:
        self.cpp = cpp
        self.memo = cpp.memo
        self.outside = Outside(settings)
        self.fixed = FixedValues(self)

    def routine(self, reading: Reading, closure: ir.Lambda | None = None) -> Routine:
        return self._routine(reading, closure)

    @memoised("fact", None)
    def _routine(self, reading: Reading, closure: ir.Lambda | None) -> Routine:
        return Routine(reading, closure)

    def callees(self, reading: Reading, selection: Selection) -> Targets:
        return targets(reading, selection, MAX_CALLEES) if selection.functions else Targets([], "external")

    @memoised("fact", ())
    def definitions(self, reading: Reading, call: ir.Call) -> tuple[Function, ...]:
        """The functions that a call may run; none unless all are in the tree."""
        found = self.callees(reading, reading.select(call))
        return () if found.reason else tuple(each.function for each in found.callees)

    def explore(
        self, routine: Routine, start: S, query: PathQuery[S], at: Iterable[Point] | None = None
    ) -> ExploredPaths[S]:
        """How each path through a routine ends, from its entry or from other points."""
        return Exploration(self, routine, query).run(start, at)

    def summary(self, routine: Routine, start: S, query: PathQuery[S]) -> ExploredPaths[S]:
        """The paths through a callee, worked out once for each start. `start` has only its cells and its phase set.

        The query's depth is in the key, so recursion ends.
        """
        given, meant = tuple(start.cells.items()), tuple(map(meanings, start.cells))
        found: ExploredPaths[S] = self._summary(routine, type(start), given, meant, start.phase, query)
        return found

    @memoised("fact", None)
    def _summary(
        self,
        routine: Routine,
        kind: type[State],
        given: tuple[tuple[Location, Value], ...],
        _: object,
        phase: str,
        query: PathQuery[Any],
    ) -> ExploredPaths[Any]:
        return self.explore(routine, kind(dict(given), phase), query)

    def may_return(self, reading: Reading, call: ir.Call, depth: int = 0) -> bool | None:
        """Whether control can come back from a call; None for code that is neither listed nor in the tree."""
        name = ir.called_name(call)
        if isinstance(call.callee, ir.Name) and self.outside.is_listed(name):
            return name not in self.outside.exits
        found = self.definitions(reading, call)
        return any(self._returns(each, depth) for each in found) if found else None

    def returns(self, function: Function) -> bool:
        return self._returns(function, 0)

    @memoised("fact", True)
    def _returns(self, function: Function, depth: int) -> bool:
        if depth > MAX_EXIT_DEPTH or b"return" in code_of(self.cpp, function):
            return True
        routine = self.routine(self.cpp.reading(function))

        def stops(point: Point) -> bool:
            call = ir.bare(point.node.expression) if isinstance(point.node, ir.Evaluate) else None
            return isinstance(call, ir.Call) and self.may_return(routine.reading, call, depth + 1) is False

        return any(each.kind == "return" for each in routine.graph.reachable([routine.graph.entry], stops))
