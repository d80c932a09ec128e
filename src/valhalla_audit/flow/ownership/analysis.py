"""What the explorations of one tree share: the allocator families, and memoised routines and summaries."""

from __future__ import annotations

from msgspec import structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.flow.ownership.exploration import Exploration, Outcome, Quest
from valhalla_audit.flow.ownership.families import Families
from valhalla_audit.flow.ownership.fixed import Fixed
from valhalla_audit.flow.ownership.routines import Routine
from valhalla_audit.flow.ownership.state import Phase, State
from valhalla_audit.flow.ownership.values import Location, Value, meanings
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp.reading import Reading, Selection
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.targets import Targets, targets
from valhalla_audit.templates.schema import Template

MAX_CALLEES = 6  # a call that may run more functions than this is a call of unknown code


class Analysis:
    def __init__(self, cpp: CppResolver, settings: Template) -> None:
        self.cpp = cpp
        self.memo = cpp.memo
        self.families = Families(settings)
        self.fixed = Fixed(self)

    def routine(self, reading: Reading, closure: ir.Lambda | None = None) -> Routine:
        return self._routine(reading, closure)

    @memoised("fact", None)
    def _routine(self, reading: Reading, closure: ir.Lambda | None) -> Routine:
        return Routine(reading, closure)

    def callees(self, reading: Reading, selection: Selection) -> Targets:
        return targets(reading, selection, MAX_CALLEES) if selection.functions else Targets([], "external")

    def explore(self, routine: Routine, start: State, quest: Quest) -> list[Outcome] | None:
        """How each path through a routine ends; None when there are too many to follow."""
        return Exploration(self, routine, quest).run(start)

    def summary(
        self, routine: Routine, cells: dict[Location, Value], phase: Phase, quest: Quest
    ) -> list[Outcome] | None:
        """The same, for a callee that is given these values. The depth is in the key, so recursion ends."""
        return self._summary(routine, tuple(cells.items()), tuple(map(meanings, cells)), phase, quest)

    @memoised("fact", None)
    def _summary(
        self, routine: Routine, given: tuple[tuple[Location, Value], ...], _: object, phase: Phase, quest: Quest
    ) -> list[Outcome] | None:
        """Most callees only look at what they are given, and a coarse pass is enough to see that."""
        cells, first = dict(given), structs.replace(quest, coarse=not quest.thorough)
        found = self.explore(routine, State(dict(cells), phase), first)
        if first == quest or found is None:
            return found
        states = [each.state for each in found]
        if all(s.phase == phase and not s.again and cells.keys() >= set(s.holders()) for s in states):
            return found
        return self.explore(routine, State(cells, phase), quest)
