"""Run one point of a routine on one path. A kind of bug overrides the steps that it cares about."""

from __future__ import annotations

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.flow.graph import Point, Scoped
from valhalla_audit.flow.paths.confidence import Reason
from valhalla_audit.flow.paths.evaluation import Evaluation, PathEndError, ThrownError
from valhalla_audit.flow.paths.state import S
from valhalla_audit.flow.paths.values import COMPILED, INSIDE, Address, Held, Known, Location, Value
from valhalla_audit.model.condition import conjoin, negate


class Execution(Evaluation[S]):
    """After `run`, `following` is the next point; None when the path has ended."""

    following: Point | None = None
    enters_loops = True

    def run(self) -> None:
        point = self.point
        try:
            try:
                way = self.way(point)
                self.following = point.next[way] if point.next else None
            except ThrownError:
                self._unwind()
            for node in self.temporaries:
                if not isinstance(node, ir.Declare):
                    self.end_temporary(node)
        except PathEndError:
            self.following = None
        # An undecided loop is taken to be entered: one that fills an array is mirrored by one that empties it.
        if (
            self.following
            and self.following.kind == "skip"
            and self.has_chosen
            and self.enters_loops
            and self.state.phase
        ):
            self.following = None

    def way(self, point: Point) -> int:
        """Run the point, and say which of its successors comes next."""
        node = point.node
        if isinstance(node, ir.Expression):
            return int(not self.truth(node))
        if isinstance(node, ir.Configured):
            return self._configured(node)
        if isinstance(node, ir.ForEach):
            return self._each(node)
        if isinstance(node, ir.Statement):
            self.statement(node)
        if point.jumps and self.state.phase:
            self.state.abrupt = True
            self.note(point.line, f"it goes to `{point.jumps}`", kind="jump")
        for each in point.ending:
            self.end(each)
        return 0

    def _configured(self, node: ir.Configured) -> int:
        allows = self.reading.cpp.catalogue.configuration.allows
        known = self.state.condition or self.reading.condition(self.routine.block)
        if self.state.phase and len(self.quest.origins) == 1:  # this holds even where a merge has forgotten it
            known = conjoin(known, self.reading.condition(self.quest.origins[0]))
        ways = [conjoin(known, each) for each in (node.condition, negate(node.condition))]
        if not all(map(allows, ways)):
            return int(not allows(ways[0]))
        way = self.choose(2)
        if self.state.phase and (COMPILED,) in self.state.forgotten:
            self.state.reasons |= {Reason.UNDER_CONDITION}
        self.state.cells[COMPILED,] = Known(name=ways[way])
        self.note(node.line, f"this is {('compiled', 'left out')[way]} when {ways[way]}", kind="branch")
        return way

    def _each(self, node: ir.ForEach) -> int:
        if self.choose(2):
            return 1
        local = node.variable
        self.state.forget((local,))
        over = None if self.quiet else self.value(node.range)
        if self.state.carries(over) and over is not Held.BLOCK:
            self.state.cells[local,] = Held.BUNDLE
        return 0

    def statement(self, node: ir.Statement) -> None:
        match node:
            case ir.Evaluate():
                self.value(node.expression)
            case ir.Declare():
                self.declare(node)
            case ir.Return():
                value = self.value(node.value) if node.value else None
                self.state.abrupt = self.state.abrupt or not (self.quest.inline or self.routine.is_last(node))
                self.give_back(node, value)
            case ir.Throw():
                if node.value and not self.quiet and self.state.carries(self.value(node.value)):
                    self.doubt(node.line, "it is thrown")
                self.state.abrupt = True
                self.note(node.line, f"{node.macro} throws" if node.macro else "an exception is thrown")
            case ir.Log():
                for each in node.values:
                    self.value(each)

    def give_back(self, node: ir.Return, value: Value) -> None:
        if not self.quest.depth:
            self.note(node.line, f"{node.macro or 'the function'} returns")
        self.store(self.routine.result, value, node.line)

    def declare(self, local: ir.Declare) -> None:
        at: Location = (self.routine.twin(local),)
        given = local.arguments if local.arguments is not None else (local.value,) if local.value else ()
        if local.part_of:
            self.state.write(at, Held.BUNDLE if self.state.holders((local.part_of[0],)) else None)
        elif self.quiet and (local.static or not any(self.routine.is_used(local.name, p) for p in self.point.next)):
            self.state.forget(at)
        elif len(given) == 1 and "&" in local.type and type_name(local.type).reference:
            self._bind(local, self.place(given[0]))
        elif local.arguments is not None and not self.quiet:
            self.store(at, self.construct(local, local.arguments), local.line)
        elif isinstance(braces := local.value, ir.Braces) and not (braces.type or self.quiet or "[" in local.type):
            self.store(at, self.construct(local, braces.items), local.line)
        else:
            target = ir.Name(local.line, local.name, local.name, local)
            self.initialise(at, target, self.folded(given[0]) if len(given) == 1 else None)

    def construct(self, local: ir.Declare, given: tuple[ir.Expression, ...]) -> Value:
        """The value of `T local(a, b)`."""
        for each in given:
            self.value(each)
        return None

    def _bind(self, reference: ir.Declare, at: Location) -> None:
        if at[0] in self.temporaries:  # it lives as long as the reference
            self.temporaries = [each for each in self.temporaries if each is not at[0]]
        self.state.write((self.routine.twin(reference),), Held.BLOCK if at == (INSIDE,) else Address(at))

    def end(self, scoped: Scoped) -> None:
        """A local or a guard goes out of scope."""
        if isinstance(scoped, ir.Declare):
            self.state.forget((self.routine.twin(scoped),))

    def end_temporary(self, node: ir.Node) -> None:
        if self.state.cells:
            self.state.forget((node,))

    def _unwind(self) -> None:
        """An exception leaves a callee."""
        if self.point.handlers:
            self.following = self.point.handlers[0]
            return
        points = self.routine.graph.points
        self.state.abrupt = True
        self.note(self.point.line, "the exception leaves this function too")
        for earlier in reversed(points[: self.point.number + 1]):
            if isinstance(node := earlier.node, ir.Defer) or (isinstance(node, ir.Declare) and not node.static):
                self.end(node)
        self.following = points[-1]
