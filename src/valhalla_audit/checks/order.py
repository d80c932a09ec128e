"""Order rules: one call comes before another, or is paired with it."""

from collections.abc import Collection
from functools import cache

from valhalla_audit.checks.callers import covered_by_callers
from valhalla_audit.checks.conditions import implies, is_on
from valhalla_audit.checks.guards import leaves
from valhalla_audit.checks.inspection import Call, Holder, Inspection
from valhalla_audit.checks.outcome import Outcome, Site
from valhalla_audit.checks.path_class import PathClass
from valhalla_audit.checks.patterns import Patterns
from valhalla_audit.checks.timeline import Moment, Timeline
from valhalla_audit.checks.uses import Use
from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.flow.graph import Point
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.model.anchors import Step
from valhalla_audit.templates.rules import OrderRule

MAX_HELPER_DEPTH = 2


def check(rule: OrderRule, inspection: Inspection) -> Outcome:
    order = _Order(rule, inspection)
    return order.sequence() if rule.needs == "neither" else order.pairing()


class _Order:
    def __init__(self, rule: OrderRule, inspection: Inspection) -> None:
        self._rule = rule
        self._inspection = inspection
        self._first, self._then = Patterns(rule.first), Patterns(rule.then)
        self._needed = self._first if rule.needs == "first" else self._then
        self._is_excused = is_on(Patterns(rule.when), wanted=False)
        self._timeline = cache(lambda reading, block: Timeline(reading, block, inspection.uses(reading)))
        self._always = cache(self._always_does)

    def sequence(self) -> Outcome:
        """No `first` follows a `then`. One of the two may stand in a function that is called directly."""
        inspection = self._inspection
        (firsts, doubts), (thens, more) = (inspection.calls(self._rule, side) for side in (self._first, self._then))
        outcome = Outcome(doubts=doubts + more)
        with_first, with_then = (dict.fromkeys(call.holder for call in calls) for calls in (firsts, thens))
        above = [Call(holder, use) for holder in with_first for use in self._helpers(holder, with_then)]
        late: dict[Use, Site] = {}
        for call in [*thens, *above]:
            timeline, moments = self._when(call)
            indirect = self._helpers(call.holder, with_first) if call in thens else []
            following = (use for moment in moments for use in timeline.following(moment))
            if use := next((use for use in following if use.is_one_of(self._first) or use in indirect), None):
                message = f"{inspection.name(call.holder)} calls {use.last} after {call.use.last}"
                is_direct = call in thens and use not in indirect
                steps = [Step(call.use.path, call.use.line, call.use.name)]
                site = inspection.site(Call(call.holder, use), message, steps, "high" if is_direct else "medium")
                late.setdefault(use, site)
            elif call in thens and firsts:
                outcome.kept.append(inspection.site(call, f"no {self._first} follows {call.use.last}"))
        outcome.violations += late.values()
        return outcome

    def _helpers(self, holder: Holder, helpers: Collection[Holder]) -> list[Use]:
        """The calls that a function makes to some others."""
        names = {each.name for each in helpers}
        uses = (use for use in self._inspection.uses(self._inspection.cpp.reading(holder)) if use.last in names)
        return [use for use in uses if any(each in helpers for each in self._definitions(use))]

    def pairing(self) -> Outcome:
        inspection, needs_first = self._inspection, self._rule.needs == "first"
        calls, doubts = inspection.calls(self._rule, self._then if needs_first else self._first)
        outcome = Outcome(doubts=doubts)
        side = "before" if needs_first else "after"
        for call in calls:
            cover = covered_by_callers(call, self._before if needs_first else self._after, inspection)
            if cover.is_covered:
                outcome.kept.append(inspection.site(call, f"{self._needed} comes {side} {call.use.last}", cover.steps))
                continue
            message = f"on some path, {inspection.name(call.holder)} has no {self._needed} {side} {call.use.last}"
            is_forgotten = any(use.is_one_of(self._needed) for use in inspection.uses(call.use.reading))
            is_sure = is_forgotten or (cover.is_sure and needs_first)
            steps = [*cover.steps, *(() if needs_first else self._way_out(call))]
            outcome.violations.append(inspection.site(call, message, steps, "high" if is_sure else "medium"))
        return outcome

    def _when(self, call: Call) -> tuple[Timeline, list[Moment]]:
        """A call in a lambda that its function neither calls nor defers is judged within that lambda."""
        reading, node = call.use.reading, call.use.node
        ancestors = (parent for parent, _ in self._inspection.guards(reading).ancestry(node))
        lambdas = [parent.body for parent in ancestors if isinstance(parent, ir.Lambda)]
        for block in (reading.body.block, *reversed(lambdas)):
            timeline = self._timeline(reading, block)
            if moments := timeline.moments(node):
                break
        return timeline, moments

    def _before(self, call: Call) -> Step | None:
        timeline, moments = self._when(call)
        unprepared = self._without_needed(call.use.reading, timeline, [timeline.graph.entry])
        for point, place in moments:
            if point in unprepared and not any(map(self._supplies, timeline.uses[point][:place])):
                return None
        return self._supplier(timeline) if moments else None

    def _after(self, call: Call) -> Step | None:
        if not self._way_out(call):
            return self._supplier(self._when(call)[0])
        return self._in_destructor(call.holder)

    def _way_out(self, call: Call) -> list[Step]:
        """Where the function is left after a call that succeeded, without what is needed."""
        timeline, moments = self._when(call)
        open_ = [point for point, place in moments if not any(map(self._supplies, timeline.uses[point][place + 1 :]))]
        starts = [following for point in open_ for following in point.next]
        reached = self._without_needed(call.use.reading, timeline, starts, self._on_failure(call.use))
        ends = [point for point in reached if point.kind in ("return", "throw")]
        exits = [p for p in reached if isinstance(p.node, ir.Return | ir.Throw) and self._escapes(call, timeline, p)]
        line = min(point.line for point in exits or ends) if ends else 0
        return [Step(call.use.path, line, "the function is left here")] if line else []

    def _escapes(self, call: Call, timeline: Timeline, point: Point) -> bool:
        reached = self._without_needed(call.use.reading, timeline, [point], self._on_failure(call.use))
        return any(each.kind in ("return", "throw") for each in reached)

    def _on_failure(self, use: Use) -> set[ir.Node]:
        """The branch that gives up when a call's own result is tested."""
        guards = self._inspection.guards(use.reading)
        store = guards.parents.get(use.node)
        target = store.target if isinstance(store, ir.Assign) else None
        local = store if isinstance(store, ir.Declare) else target.local if isinstance(target, ir.Name) else None
        for node in use.reading.nodes:
            if isinstance(node, ir.If) and leaves(node.then):
                parts = list(ir.walk(node.test))
                if use.node in parts or (node.line >= use.line and local and _mentions(parts, local)):
                    return set(ir.walk(node.then))
        return set()

    def _without_needed(
        self,
        reading: Reading,
        timeline: Timeline,
        starts: list[Point],
        ignored: set[ir.Node] | None = None,
        depth: int = 0,
    ) -> set[Point]:
        """The points that can be got to with the needed call neither made nor excused."""
        found, pending = set(starts), list(starts)
        while pending:
            point = pending.pop()
            if point.node in (ignored or ()) or any(self._supplies(use, depth) for use in timeline.uses[point]):
                continue
            for slot, following in enumerate((*point.next, *point.handlers)):
                if following not in found and not self._excuses(reading, point, slot):
                    found.add(following)
                    pending.append(following)
        return found

    def _excuses(self, reading: Reading, point: Point, slot: int) -> bool:
        """Whether a branch is taken because a `when` name is false. So is one that skips the test of that name."""
        if not self._rule.when or point.kind != "test" or not isinstance(point.node, ir.Expression) or slot > 1:
            return False
        guards = self._inspection.guards(reading)
        whole: ir.Expression = point.node
        while isinstance(parent := guards.parents.get(whole), ir.Binary) and parent.op == "&&":
            whole = parent
        if whole is not point.node and slot == 1:
            return implies(reading, whole, True, is_on(Patterns(self._rule.when)))
        return implies(reading, point.node, slot == 0, self._is_excused)

    def _supplies(self, use: Use, depth: int = 0) -> bool:
        if use.is_one_of(self._needed):
            return True
        definitions = self._definitions(use) if depth < MAX_HELPER_DEPTH else []
        return bool(definitions) and all(self._always(each, depth + 1) for each in definitions)

    def _always_does(self, function: Function, depth: int) -> bool:
        """Whether a function makes the needed call on every path that does not fail."""
        reading = self._inspection.cpp.reading(function)
        if not any(self._supplies(use, depth) for use in self._inspection.uses(reading)):
            return False
        timeline, guards = self._timeline(reading, reading.body.block), self._inspection.guards(reading)
        returns = (node for node in reading.nodes if isinstance(node, ir.Return))
        failing: set[ir.Node] = {
            n for n in returns if self._inspection.classifier.of(guards, n) is PathClass.ERROR_PATH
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

    def _definitions(self, use: Use) -> list[Function]:
        declared = (each for each in use.declarations if isinstance(each, Function))
        is_called = not isinstance(use.node, ir.Name | ir.Unary)
        return [found for each in declared if is_called for found in self._inspection.cpp.definitions.of(each)]


def _mentions(parts: list[ir.Node], local: ir.Declare) -> bool:
    return any(isinstance(part, ir.Name) and part.local is local for part in parts)
