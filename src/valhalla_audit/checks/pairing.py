"""Order rules in which one call needs another, before it or after it, on every path."""

from collections.abc import Callable, Collection, Iterator
from functools import cache, cached_property

from valhalla_audit.checks.callers import covered_by_callers
from valhalla_audit.checks.conditions import implies, is_on, simplified
from valhalla_audit.checks.inspection import Call, Holder, Inspection
from valhalla_audit.checks.outcome import Outcome
from valhalla_audit.checks.path_class import PathClass
from valhalla_audit.checks.timeline import Timeline
from valhalla_audit.checks.uses import Use
from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.flow.graph import Point
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.patterns import Patterns
from valhalla_audit.templates.rules import OrderRule

MAX_HELPER_DEPTH = 2

Branch = tuple[Point, int]  # a point, and which of its ways on


class Pairing:
    def __init__(self, rule: OrderRule, inspection: Inspection) -> None:
        self._rule = rule
        self._inspection = inspection
        self._needs_first = rule.needs == "first"
        self._needed = Patterns(rule.first if self._needs_first else rule.then)
        self._needy = Patterns(rule.then if self._needs_first else rule.first)
        self._when = Patterns(rule.when)
        self._always = cache(self._always_does)

    def check(self) -> Outcome:
        inspection = self._inspection
        calls, doubts = inspection.calls(self._rule, self._needy)
        outcome = Outcome(doubts=doubts)
        side = "before" if self._needs_first else "after"
        for call in calls:
            use = call.use
            if not self._needs_first and _is_handed_on(use) and not self._after(call):
                message = f"what {use.last} gives is kept or returned, so {self._needed} may come elsewhere"
                outcome.doubts.append(inspection.site(call, message))
                continue
            cover = covered_by_callers(call, self._before if self._needs_first else self._after, inspection)
            if cover.is_covered:
                outcome.kept.append(inspection.site(call, f"{self._needed} comes {side} {use.last}", cover.steps))
            else:
                message = f"on some path, {inspection.name(call.holder)} has no {self._needed} {side} {use.last}"
                is_sure = self._supplier(inspection.when(use)[0]) or (cover.is_sure and self._needs_first)
                steps = [*cover.steps, *(() if self._needs_first else self._way_out(use))]
                outcome.violations.append(inspection.site(call, message, steps, "high" if is_sure else "medium"))
        return outcome

    def _before(self, call: Call) -> Step | None:
        timeline, moments = self._inspection.when(call.use)
        unprepared = self._without_needed(call.use.reading, timeline, [timeline.graph.entry])
        for point, place in moments:
            if point in unprepared and not any(map(self._supplies, timeline.uses[point][:place])):
                return None
        return self._supplier(timeline) if moments else None

    def _after(self, call: Call) -> Step | None:
        if not self._way_out(call.use):
            return self._supplier(self._inspection.when(call.use)[0])
        return self._in_destructor(call.holder)

    def _way_out(self, use: Use) -> list[Step]:
        """Where the function is left after a call that succeeded, without what is needed."""
        timeline, moments = self._inspection.when(use)
        failures = set(self._failures(use, timeline))
        starts = [
            following
            for point, place in moments
            if not any(map(self._supplies, timeline.uses[point][place + 1 :]))
            for slot, following in enumerate(point.next)
            if (point, slot) not in failures
        ]

        def ends(points: list[Point]) -> list[Point]:
            reached = self._without_needed(use.reading, timeline, points, failures)
            return [point for point in reached if point.kind in ("return", "throw")]

        reached = self._without_needed(use.reading, timeline, starts, failures)
        exits = [point for point in reached if isinstance(point.node, ir.Return | ir.Throw) and ends([point])]
        lines = sorted(point.line for point in exits or ends(starts))
        return [Step(use.path, line, "the function is left here") for line in lines[:1]]

    def _failures(self, use: Use, timeline: Timeline) -> Iterator[Branch]:
        """A call has failed where its result is null, or on the branch of its test that misses what is needed."""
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
        self, reading: Reading, timeline: Timeline, starts: list[Point], closed: Collection[Branch] = (), depth: int = 0
    ) -> set[Point]:
        """The points that can be got to with the needed call neither made nor excused."""
        found, pending = set(starts), list(starts)
        while pending:
            point = pending.pop()
            if any(self._supplies(use, depth) for use in timeline.uses[point]):
                continue
            for slot, following in enumerate((*point.next, *point.handlers)):
                if following not in found and (point, slot) not in closed and not self._excuses(reading, point, slot):
                    found.add(following)
                    pending.append(following)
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
            return implies(reading, whole, True, is_on(self._when))
        return implies(reading, point.node, slot == 0, is_on(self._when, wanted=False))

    def _supplies(self, use: Use, depth: int = 0) -> bool:
        if use.is_one_of(self._needed):
            return True
        definitions = use.definitions if depth < MAX_HELPER_DEPTH else []
        return bool(definitions) and all(self._always(each, depth + 1) for each in definitions)

    @cached_property
    def _leads(self) -> set[str]:
        """The words of the needed calls, and the names of the functions that have one."""
        words = self._inspection.words(self._needed)
        return {*words, *(function.name for word in words for function in self._inspection.cpp.mentioning(word))}

    def _always_does(self, function: Function, depth: int) -> bool:
        """Whether a function makes the needed call on every path that does not fail."""
        inspection = self._inspection
        words = self._leads if depth < MAX_HELPER_DEPTH else inspection.words(self._needed)
        reading = inspection.cpp.reading(function)
        if not any(inspection.cpp.bodies.mentions(function, word) for word in words):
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
        reached = self._without_needed(reading, timeline, [timeline.graph.entry], failing, depth)
        return not any(point.kind == "return" for point in reached)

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
    stores = [node for node in use.reading.nodes if isinstance(node, ir.Assign) and spell(node.target) == name]
    others = [node.line for node in stores if node.line > use.line and not spell(node.value).startswith(use.last)]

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

    for node in use.reading.nodes:
        match node:
            case ir.Declare(value=ir.Expression() as value, static=False) if has_it(value):
                holders.add(node)
            case ir.Assign(target=ir.Name(local=ir.Declare(static=False, parameter=None) as local)):
                holders.update([local] if has_it(node.value) else [])
            case ir.Assign(value=value) | ir.Declare(value=ir.Expression() as value) if has_it(value):
                return True
            case ir.Return(value=ir.Expression() as value) | ir.Initialise(arguments=(value,)) if has_it(value):
                return True
    return False
