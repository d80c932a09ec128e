"""What the explorations of one tree share: the allocator families, and memoised routines and summaries."""

from __future__ import annotations

from msgspec import Struct, structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.flow.ownership.effort import FULL, HOST_FAMILIES, LEAN, Effort, is_large
from valhalla_audit.flow.ownership.exploration import Exploration, Outcome, Quest
from valhalla_audit.flow.ownership.families import Families
from valhalla_audit.flow.ownership.fixed import Fixed
from valhalla_audit.flow.ownership.routines import Routine
from valhalla_audit.flow.ownership.sources import Sources
from valhalla_audit.flow.ownership.state import Phase, State
from valhalla_audit.flow.ownership.values import Location, Value
from valhalla_audit.link.cpp.reading import Reading, Selection
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.targets import Targets, targets
from valhalla_audit.templates.schema import Template

MAX_CALLEES = 6  # a call that may run more functions than this is a call of unknown code


class _Call(Struct, frozen=True):
    routine: Routine
    cells: tuple[tuple[Location, Value], ...]
    phase: Phase
    quest: Quest


class Analysis:
    def __init__(self, cpp: CppResolver, settings: Template) -> None:
        self.cpp = cpp
        self.families = Families(settings)
        self.sources = Sources(cpp)
        self.fixed = Fixed(self)
        self._is_large = is_large(cpp.index)
        self._routines: dict[Reading | ir.Lambda, Routine] = {}

    def effort(self, family: str) -> Effort:
        return LEAN if self._is_large and family in HOST_FAMILIES else FULL

    def routine(self, reading: Reading, closure: ir.Lambda | None = None) -> Routine:
        routine = self._routines.get(closure or reading)
        if routine is None or routine.reading is not reading:
            routine = self._routines[closure or reading] = Routine(reading, closure)
        self.sources.follow(reading.body)
        return routine

    def callees(self, reading: Reading, selection: Selection) -> Targets:
        if not selection.functions:
            return Targets([], "external")
        found = targets(reading, selection, MAX_CALLEES)
        for function in (*selection.functions, *(callee.function for callee in found.callees)):
            self.sources.define(function.name, function)
        if found.reason and found.reason != "dynamic":
            self.sources.lack(selection.functions[0].name)
        for path in [each.function.path for each in found.callees] + [each.path for each in found.candidates]:
            self.sources.read(path)
        return found

    def explore(self, routine: Routine, start: State, quest: Quest) -> list[Outcome] | None:
        """How each path through a routine ends; None when there are too many to follow."""
        return Exploration(self, routine, quest).run(start)

    def summary(
        self, routine: Routine, cells: dict[Location, Value], phase: Phase, quest: Quest
    ) -> list[Outcome] | None:
        """The same, for a callee that is given these values. The depth is in the key, so recursion ends."""
        key = _Call(routine, tuple(cells.items()), phase, quest)
        return self.sources.memo(key, lambda: self._summarise(key))

    def _summarise(self, call: _Call) -> list[Outcome] | None:
        """Most callees only look at what they are given, and a coarse pass is enough to see that."""
        cells = dict(call.cells)
        quest = structs.replace(call.quest, coarse=not call.quest.thorough)
        found = self.explore(call.routine, State(dict(cells), call.phase), quest)
        if quest == call.quest or found is None:
            return found
        states = [each.state for each in found]
        if all(s.phase == call.phase and not s.again and cells.keys() >= set(s.holders()) for s in states):
            return found
        return self.explore(call.routine, State(cells, call.phase), call.quest)
