"""Order rules in which one call needs another, before it or after it, on every path."""

from collections.abc import Callable, Collection, Iterator
from functools import cache, cached_property

from valhalla_audit.checks.callers import Cover, covered_by_callers
from valhalla_audit.checks.conditions import implies, is_on, simplified
from valhalla_audit.checks.inspection import EVERYWHERE, CallSite, Inspection
from valhalla_audit.checks.outcome import Outcome
from valhalla_audit.checks.path_class import PathClass
from valhalla_audit.checks.timeline import Timeline
from valhalla_audit.checks.uses import Use
from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.flow.avoiding import Avoidance, Reached, reached
from valhalla_audit.flow.graph import Point
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.words import Holder, any_of, spells, with_macros
from valhalla_audit.link.cpp.writes import writes_in
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.patterns import Patterns
from valhalla_audit.templates.rules import OrderRule

MAX_HELPER_DEPTH = 2

Branch = tuple[Point, int]  # a point, and which of its ways on


class Pairing:
    """Checks one such rule. The *needy* call is the one that is judged, and the *needed* one must go with it."""

    def __init__(self, rule: OrderRule, inspection: Inspection, hopeful: bool = False) -> None:
        """With `hopeful`, a local that other code only may write still stands for its value: see `implies`."""
        self._rule = rule
        self._hopeful = hopeful
        self._inspection = inspection
        self._needs_first = rule.needs == "first"
        self._needed = Patterns(rule.first if self._needs_first else rule.then)
        self._needy = Patterns(rule.then if self._needs_first else rule.first)
        self._when = Patterns(rule.when)
        self._is_whole = True  # whether every path has been followed, for the call that is being judged
        self._always = cache(self._always_does)

    def check(self) -> Outcome:
        inspection = self._inspection
        calls, doubts = inspection.calls(self._rule, self._needy)
        outcome = Outcome(doubts=doubts)
        side = "before" if self._needs_first else "after"
        hoping = Pairing(self._rule, inspection, hopeful=True) if self._when else None
        for call in calls:
            use, self._is_whole = call.use, True
            if not self._needs_first and _is_handed_on(use) and not self._after(call):
                message = f"what {use.last} gives is kept or returned, so {self._needed} may come elsewhere"
                outcome.doubts.append(inspection.site(call, message))
                continue
            cover = self._cover(call)
            if cover.gaps:
                message = f"{self._needed} comes {side} {use.last}, unless its function has other callers"
                outcome.doubts.append(inspection.site(call, message, cover.gaps))
            elif cover.is_covered and not self._is_whole:
                outcome.doubts.append(inspection.site(call, "there are too many paths to follow"))
            elif cover.is_covered:
                outcome.kept.append(inspection.site(call, f"{self._needed} comes {side} {use.last}", cover.steps))
            elif hoping and hoping._cover(call).is_covered:
                message = f"the test of {self._when} is of a copy, which other code may have changed"
                outcome.doubts.append(inspection.site(call, message))
            else:
                message = f"on some path, {inspection.name(call.holder)} has no {self._needed} {side} {use.last}"
                is_sure = self._supplier(inspection.when(use)[0]) or (cover.is_sure and self._needs_first)
                steps = [*cover.steps, *(() if self._needs_first else self._way_out(use))]
                outcome.violations.append(inspection.site(call, message, steps, "high" if is_sure else "medium"))
        return outcome

    def _cover(self, call: CallSite) -> Cover:
        return covered_by_callers(call, self._before if self._needs_first else self._after, self._inspection)

    def _before(self, call: CallSite) -> Step | None:
        timeline, moments = self._inspection.when(call.use)
        unprepared = self._without_needed(timeline, watched={point for point, _ in moments}).points
        for point, place in moments:
            if point in unprepared and not any(map(self._supplies, timeline.uses[point][:place])):
                return None
        return self._supplier(timeline) if moments else None

    def _after(self, call: CallSite) -> Step | None:
        if not self._way_out(call.use):
            return self._supplier(self._inspection.when(call.use)[0])
        return self._in_destructor(call.holder)

    def _way_out(self, use: Use) -> list[Step]:
        """Where the function is left after a call that succeeded, without what is needed."""
        timeline, moments = self._inspection.when(use)
        after = {point for point, place in moments if not any(map(self._supplies, timeline.uses[point][place + 1 :]))}
        found = self._without_needed(timeline, after, closed=set(self._failures(use, timeline)))
        lines = sorted(found.returns + found.throws)
        return [Step(use.path, line, "the function is left here") for line in lines[:1]]

    def _failures(self, use: Use, timeline: Timeline) -> Iterator[Branch]:
        """The branches on which a call has failed: its result is null, or its test leads away from the needed call."""
        graph, reading = timeline.graph, use.reading
        closing = graph.leading_to(point for point in graph.points if any(map(self._supplies, timeline.uses[point])))
        is_result = _result_of(use, self._inspection.guards(reading).parents.get(use.node))
        for point in graph.points:
            if point.kind == "test" and isinstance(point.node, ir.Expression):
                test, is_set_on_first = simplified(point.node, True)
                if is_result(test) and (of := reading.type_of(test)) and of.pointers:
                    yield point, int(is_set_on_first)
                elif any(map(is_result, (test.left, test.right) if isinstance(test, ir.Binary) else (test,))):
                    gets_there = [following in closing for following in point.next]
                    yield from ((point, slot) for slot in (0, 1) if gets_there[1 - slot] and not gets_there[slot])

    def _without_needed(
        self,
        timeline: Timeline,
        after: Collection[Point] | None = None,
        watched: Collection[Point] = (),
        closed: Collection[Branch] = (),
        depth: int = 0,
    ) -> Reached:
        """Where paths can get to with the needed call neither made nor excused."""

        def is_closed(point: Point, slot: int) -> bool:
            return (point, slot) in closed or self._excuses(timeline.routine.reading, point, slot)

        supplying = {point for point, uses in timeline.uses.items() if any(self._supplies(u, depth) for u in uses)}
        found = reached(self._inspection.paths, timeline.routine, Avoidance(supplying, is_closed, after, watched))
        self._is_whole = self._is_whole and found.is_whole
        return found

    def _excuses(self, reading: Reading, point: Point, slot: int) -> bool:
        """Whether a branch is taken because a `when` name is false. So is one that skips the test of that name."""
        if not self._when or point.kind != "test" or not isinstance(point.node, ir.Expression) or slot > 1:
            return False
        guards = self._inspection.guards(reading)
        whole: ir.Expression = point.node
        while isinstance(parent := guards.parents.get(whole), ir.Binary) and parent.op == "&&":
            whole = parent
        if whole is not point.node and slot == 1:
            return implies(reading, whole, True, is_on(self._when), self._hopeful)
        return implies(reading, point.node, slot == 0, is_on(self._when, wanted=False), self._hopeful)

    def _supplies(self, use: Use, depth: int = 0) -> bool:
        if use.is_one_of(self._needed):
            return True
        definitions = use.definitions if depth < MAX_HELPER_DEPTH else []
        return bool(definitions) and all(self._always(each, depth + 1) for each in definitions)

    @cached_property
    def _leads(self) -> list[str]:
        """The words of the needed calls, and the names of the functions that have one."""
        inspection = self._inspection
        words = inspection.words(self._needed)
        names = sorted({each.name for each in inspection.holders(EVERYWHERE, words) if each.name.isidentifier()})
        return words + with_macros(inspection.cpp, names)

    def _always_does(self, function: Function, depth: int) -> bool:
        """Whether a function makes the needed call on every path that does not fail."""
        inspection = self._inspection
        words = self._leads if depth < MAX_HELPER_DEPTH else inspection.words(self._needed)
        reading = inspection.cpp.reading(function)
        if not spells(inspection.cpp, function, any_of(*words)):
            return False
        if not any(self._supplies(use, depth) for use in inspection.uses(reading)):
            return False
        timeline, guards = inspection.timeline(reading, reading.body.block), inspection.guards(reading)
        failing = {
            (point, 0)
            for point in timeline.graph.points
            if isinstance(point.node, ir.Return)
            and inspection.classifier.of(guards, point.node) is PathClass.ERROR_PATH
        }
        found = self._without_needed(timeline, closed=failing, depth=depth)
        return found.is_whole and not found.returns

    def _supplier(self, timeline: Timeline) -> Step | None:
        uses = (use for point in timeline.graph.points for use in timeline.uses[point])
        return next((Step(use.path, use.line, use.name) for use in uses if self._supplies(use)), None)

    def _in_destructor(self, holder: Holder) -> Step | None:
        """What a constructor begins, its class's destructor may end."""
        cpp = self._inspection.cpp
        owner = cpp.names.owner(holder)
        methods = cpp.definitions.methods(owner.cls) if owner and owner.cls and owner.cls.name == holder.name else []
        uses = (u for m in methods if m.name.startswith("~") for u in self._inspection.uses(cpp.reading(m)))
        return next((Step(use.path, use.line, use.name) for use in uses if self._supplies(use)), None)


def _result_of(use: Use, store: ir.Node | None) -> Callable[[ir.Expression], bool]:
    """Recognises a call, and the variable that it is stored in until that is assigned something else."""
    name = store.name if isinstance(store, ir.Declare) else spell(store.target) if isinstance(store, ir.Assign) else ""
    stores = writes_in(use.reading, use.reading.body.block, lambda variable: spell(variable) == name)
    later = (each for each in stores if each.node.line > use.line and not each.steps and each.kind != "presume")
    others = [each.node.line for each in later if not (each.value and spell(each.value).startswith(use.last))]

    def is_result(node: ir.Expression) -> bool:
        node = ir.bare(node)
        return node in (use.node, store) or (spell(node) == name and all(node.line < line for line in others))

    return is_result


def _is_handed_on(use: Use) -> bool:
    """Whether a call's result outlives its function: it is returned, or stored outside it."""
    holders: set[ir.Node] = {use.node}

    def has_it(value: ir.Expression) -> bool:
        value = ir.bare(value)
        return value in holders or (isinstance(value, ir.Name) and value.local in holders)

    for write in writes_in(use.reading, use.reading.body.block):
        if any(map(has_it, write.values)):
            local = write.local
            if local is None or local.static or local.parameter is not None or write.steps:
                return True
            holders.add(local)
    returned = (node.value for node in use.reading.nodes if isinstance(node, ir.Return) and node.value)
    return any(map(has_it, returned))
