"""Run one point of a routine on one path."""

from __future__ import annotations

from typing import TYPE_CHECKING

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.flow.graph import Point, Scoped
from valhalla_audit.flow.ownership import closures, objects
from valhalla_audit.flow.ownership.calls import allocate, evaluate_call, release
from valhalla_audit.flow.ownership.evaluation import Evaluation, PathEndError
from valhalla_audit.flow.ownership.families import NEW, NEW_ARRAY, family_of
from valhalla_audit.flow.ownership.routines import lambda_of
from valhalla_audit.flow.ownership.state import State
from valhalla_audit.flow.ownership.summaries import ThrownError
from valhalla_audit.flow.ownership.values import (
    COMPILED,
    INSIDE,
    NONZERO,
    Address,
    Copy,
    Guard,
    Held,
    Known,
    Location,
    Value,
)
from valhalla_audit.model.condition import conjoin, negate

if TYPE_CHECKING:
    from valhalla_audit.flow.ownership.exploration import Exploration


class Execution(Evaluation):
    """After `run`, `following` is the next point; None when the path has ended."""

    def __init__(self, exploration: Exploration, point: Point, state: State, script: list[int]) -> None:
        super().__init__(exploration, point, state, script)
        self.following: Point | None = None

    def run(self) -> None:
        point = self.point
        try:
            try:
                way = self._way(point)
                self.following = point.next[way] if point.next else None
            except ThrownError:
                self._unwind()
            for node in self.temporaries:
                if not isinstance(node, ir.Declare):
                    objects.end_temporary(self, node)
        except PathEndError:
            self.following = None
        # An undecided loop is taken to be entered: one that fills an array is mirrored by one that empties it.
        if self.following and self.following.kind == "skip" and self.has_chosen and self.state.phase != "before":
            self.following = None

    def _way(self, point: Point) -> int:
        node = point.node
        if isinstance(node, ir.Expression):
            return int(not self.truth(node))
        if isinstance(node, ir.Configured):
            return self._configured(node)
        if isinstance(node, ir.ForEach):
            return self._each(node)
        if isinstance(node, ir.Statement):
            self._statement(node)
        for each in point.ending:
            self._end(each)
        return 0

    def _configured(self, node: ir.Configured) -> int:
        allows = self.reading.cpp.catalogue.configuration.allows
        known = self.state.condition or self.reading.condition(self.routine.block)
        ways = [conjoin(known, each) for each in (node.condition, negate(node.condition))]
        if not all(map(allows, ways)):
            return int(not allows(ways[0]))
        way = self.choose(2)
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

    def _statement(self, node: ir.Statement) -> None:
        match node:
            case ir.Evaluate():
                self.value(node.expression)
            case ir.Declare():
                was_before = self.state.phase == "before"
                self._declare(node)
                if node.static and was_before and self.state.phase == "live":
                    self.keep(node.line, f"the static variable `{node.name}`")
            case ir.Initialise() if not self.quiet:
                objects.initialise_part(self, node)
            case ir.Return():
                value = self.value(node.value) if node.value else None
                value = Held.BLOCK if value == Copy((INSIDE,)) and self._returns_reference() else value
                self.state.abrupt = self.state.abrupt or not (self.quest.inline or self.routine.is_last(node))
                if not self.quest.depth:
                    self.note(node.line, f"{node.macro or 'the function'} returns")
                self.store(self.routine.result, value, node.line)
            case ir.Throw():
                if node.value and not self.quiet and self.state.carries(self.value(node.value)):
                    self.doubt(node.line, "it is thrown")
                self.state.abrupt = True
                self.note(node.line, f"{node.macro} throws" if node.macro else "an exception is thrown")
            case ir.Log():
                for each in node.values:
                    self.value(each)

    def _returns_reference(self) -> bool:
        closure, cpp = self.routine.closure, self.reading.cpp
        function = closure or cpp.function_at(self.routine.path, self.routine.block.line)
        return function is not None and type_name(function.returns).reference

    def _declare(self, local: ir.Declare) -> None:
        at: Location = (self.routine.twin(local),)
        given = local.arguments if local.arguments is not None else (local.value,) if local.value else ()
        if lambda_of(ir.Name(local.line, local.name, local.name, local)) and not closures.is_guard_type(self, local):
            return
        if action := closures.guard_action(self, local):
            self.state.cells[at] = Guard(action)
        elif local.part_of:
            self.state.write(at, Held.BUNDLE if self.state.holders((local.part_of[0],)) else None)
        elif self.quiet and (local.static or not any(self.routine.is_used(local.name, p) for p in self.point.next)):
            self.state.forget(at)
        elif len(given) == 1 and "&" in local.type and type_name(local.type).reference:
            self._bind(local, self.place(given[0]))
        elif local.arguments is not None and not self.quiet:
            self.store(at, objects.build(self, local, self.reading.type_of(local), local.arguments), local.line)
        else:
            target = ir.Name(local.line, local.name, local.name, local)
            self.initialise(at, target, self.value(given[0]) if len(given) == 1 else None)

    def _bind(self, reference: ir.Declare, at: Location) -> None:
        if at[0] in self.temporaries:  # it lives as long as the reference
            self.temporaries = [each for each in self.temporaries if each is not at[0]]
        self.state.write((self.routine.twin(reference),), Held.BLOCK if at == (INSIDE,) else Address(at))

    def _end(self, scoped: Scoped) -> None:
        state = self.state
        if isinstance(scoped, ir.Defer):
            closures.run_guard(self, lambda_of(scoped.action))
            return
        scoped = self.routine.twin(scoped)
        at = (scoped,)
        value = state.cells.get(at)
        if isinstance(value, Guard):
            del state.cells[at]
            closures.run_guard(self, value.action)
        elif isinstance(value, Address) and isinstance(value.location[0], ir.Expression):
            objects.end_temporary(self, value.location[0])
        was_held = bool(self.state.holders(at))
        if was_held:
            objects.end_local(self, scoped)
        self.state.forget(at)
        if was_held and not self.state.holders() and self.state.phase == "live":
            self.note(self.point.line, f"`{scoped.name}`, the last pointer to it, goes out of scope")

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
                self._end(node)
        self.following = points[-1]

    # What expressions leave to calls, closures and objects

    def call(self, node: ir.Call | ir.New) -> Value:
        self.has_called = True
        origin = self.quest.origin
        if origin and self.state.phase == "before" and node in origin.nodes:
            return allocate(self, node, origin)
        if isinstance(node, ir.Call):
            return evaluate_call(self, node)
        if self.quiet:
            return None if node.placement else NONZERO
        if not family_of(node):
            placed = self.value(node.placement[0])
            if isinstance(placed, Held):
                return placed
        made = objects.build_on_heap(self, node, self.reading.type(node.type), node.arguments)
        return made if isinstance(made, Copy) else None

    def closure(self, node: ir.Lambda) -> None:
        if not self.quiet:
            closures.hand_over(self, node)

    def initialise(self, at: Location, target: ir.Expression, value: Value) -> None:
        if value is Held.BLOCK:
            value = objects.converted(self, target)
        if (isinstance(value, Held) and not isinstance(at[0], ir.Declare)) or (len(at) > 1 and isinstance(value, Held)):
            self.note(target.line, "it is stored in {}", target)
        self.store(at, value, target.line)

    def other(self, node: ir.Expression) -> Value:
        if self.quiet:
            return None
        if isinstance(node, ir.Braces):
            return objects.build(self, node, self.reading.type(node.type) if node.type else None, node.items)
        if isinstance(node, ir.Delete):
            family = NEW_ARRAY if node.array else NEW
            release(self, node, node.operand, "delete[]" if node.array else "delete", family)
        return NONZERO if isinstance(node, ir.Unevaluated) and node.spelled.startswith("sizeof") else None
