"""The uses of a body, laid along its control flow."""

from collections.abc import Iterator

from valhalla_audit.checks.conditions import meaning
from valhalla_audit.checks.uses import Use
from valhalla_audit.facts.cpp import ir
from valhalla_audit.flow.graph import Point, evaluated
from valhalla_audit.flow.paths.routines import Routine
from valhalla_audit.link.cpp.reading import Reading

Moment = tuple[Point, int]  # a point of the control flow, and a place among the things that run there


class Timeline:
    """When the uses of one body run. A scope guard's run where its scope ends; a lambda's, where it is called."""

    def __init__(self, reading: Reading, block: ir.Block, uses: list[Use]) -> None:
        self.routine = Routine(reading, next((each for each in reading.lambdas if each.body is block), None))
        self.graph = self.routine.graph
        self._reading = reading
        at: dict[ir.Node, list[Use]] = {}
        for use in uses:
            at.setdefault(use.node, []).append(use)
        self._nodes = {point: list(self._run_at(point)) for point in self.graph.points}
        self.uses = {point: [use for node in nodes for use in at.get(node, ())] for point, nodes in self._nodes.items()}

    def moments(self, node: ir.Node) -> list[Moment]:
        """The moments at which a node runs."""
        found = []
        for point, nodes in self._nodes.items():
            if node in nodes:
                earlier = set(nodes[: nodes.index(node)])
                found.append((point, sum(use.node in earlier for use in self.uses[point])))
        return found

    def following(self, moment: Moment) -> Iterator[Use]:
        """What may run after a moment, in the same round of any loop."""
        start, place = moment
        yield from self.uses[start][place + 1 :]
        reached = {start}
        for point in self.graph.points[start.number :]:
            if point in reached:
                reached.update(point.next)
                yield from self.uses[point] if point is not start else ()

    def _run_at(self, point: Point) -> Iterator[ir.Node]:
        code = evaluated(point)
        if code and not isinstance(code, ir.Defer):
            yield from self._in_order(code, ())
        for guard in point.ending:
            if isinstance(guard, ir.Defer):
                yield from self._in_order(ir.Call(guard.line, guard.action, ()), ())

    def _in_order(self, node: ir.Node, calling: tuple[ir.Lambda, ...]) -> Iterator[ir.Node]:
        for child in () if isinstance(node, ir.Lambda) else ir.children(node):
            yield from self._in_order(child, calling)
        if isinstance(node, ir.Call):
            meant = meaning(self._reading, node.callee) if isinstance(node.callee, ir.Name) else None
            called = meant[1] if meant else node.callee
            if isinstance(called, ir.Lambda) and called not in calling:
                yield from self._in_order(called.body, (*calling, called))
        yield node
