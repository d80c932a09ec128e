"""Run one point of a routine on one path. A kind of bug overrides the steps that it cares about."""

from __future__ import annotations

import re
from collections.abc import Iterator

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.flow.graph import Point, Scoped
from valhalla_audit.flow.paths.confidence import Reason
from valhalla_audit.flow.paths.evaluation import PathEndError, PathEvaluation, ThrownError
from valhalla_audit.flow.paths.state import S
from valhalla_audit.flow.paths.values import (
    COMPILED,
    INSIDE,
    NONZERO,
    RAISED,
    TARGET,
    TESTED,
    UNKNOWN_STATUS,
    ZERO,
    Address,
    Copy,
    Held,
    Known,
    Location,
    Value,
    is_telling,
    name_of,
)
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.writes import Write, variable_name, writes_in
from valhalla_audit.model.condition import MAX_TESTS, conjoin, negate

_IDENTIFIER = re.compile(r"\b(?!defined\b)[A-Za-z_]\w*")


class Execution(PathEvaluation[S]):
    """Runs one point on one path. After `run`, `following` is the next point; None when the path has ended."""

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
        if self.state.condition.count("&&") + 1 >= MAX_TESTS:  # a longer one could not be checked for contradictions
            del self.state.cells[COMPILED,]
            self.state.forgotten |= {(COMPILED,)}
        known = self.state.condition or self.reading.condition(self.routine.block)
        if self.state.phase and len(self.query.origins) == 1:  # this holds even where a merge has forgotten it
            known = conjoin(known, self.reading.condition(self.query.origins[0]))
        ways = (node.condition, negate(node.condition))
        related = known if _macros(known) & _macros(node.condition) else ""
        is_open = [allows(conjoin(related, each)) for each in ways]
        if not all(is_open):
            return int(not is_open[0])
        way = self.choose(2)
        condition = conjoin(known, ways[way])
        if self.state.phase and (COMPILED,) in self.state.forgotten:
            self.state.reasons |= {Reason.UNDER_CONDITION}
        self.state.cells[COMPILED,] = Known(name=condition)
        self.note(node.line, f"this is {('compiled', 'left out')[way]} when {condition}", kind="branch")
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
                self.state.abrupt = self.state.abrupt or not (self.query.inline or self.routine.is_last(node))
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
        if not self.query.depth:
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

    def call(self, node: ir.Call) -> Value:
        return self.pass_by(node)

    def pass_by(self, node: ir.Call) -> Value:
        """The value of a call that does nothing to the followed pointer."""
        cells = self.state.cells
        operands = (*node.arguments, node.callee.base) if isinstance(node.callee, ir.Member) else node.arguments
        locals_ = [each.local for each in map(ir.bare, operands) if isinstance(each, ir.Name) and each.local]
        is_murky = any(is_telling(cells.get((each,))) for each in locals_)
        self.forget_arguments(node)
        is_maker = isinstance(node.callee, ir.Name) and node.callee.text.startswith("std::")
        return UNKNOWN_STATUS if is_murky else NONZERO if is_maker and ir.called_name(node) in standard.MAKERS else None

    def forget_arguments(self, node: ir.Call) -> None:
        """Forget the values that a callee may overwrite.

        A write that is only presumed is passed over: to forget a flag opens paths, and could show a bug that is none.
        """
        cells = self.state.cells
        if cells.get((RAISED,)) == ZERO:
            del cells[RAISED,]
        known = [(at, value) for at, value in cells.items() if type(value) is Known or type(value) is Copy]
        if not known:
            return
        written = {
            write.local or write.name
            for write in self.writes(node, {name_of(step) for at, _ in known for step in at})
            if write.kind != "presume"
        }
        spelled = set(map(name_of, written))
        for at, value in known:
            is_written = not spelled.isdisjoint(at[2:]) if at[0] == TESTED else is_among(at, written)
            is_stale = isinstance(value, Known) and not value.assumed and TARGET in at
            if (is_written and not self.state.carries(value)) or is_stale:
                del cells[at]

    def writes(self, node: ir.Call, names: set[str]) -> Iterator[Write]:
        """The writes that a call may make to variables of these names, beyond those of evaluating its arguments."""
        if names.isdisjoint(self.routine.words[self.point.number]):
            return
        for write in writes_in(self.reading, node, lambda variable: variable_name(variable) in names):
            is_operator = isinstance(write.node, ir.Assign | ir.Unary) and write.kind != "expose"
            is_made = is_operator and not self.quiet and write.node in ir.walk(node, lambdas=False)
            if write.changes_variable and not is_made:
                yield write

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


def _macros(condition: str) -> set[str]:
    return set(_IDENTIFIER.findall(condition))


def is_among(at: Location, written: set[ir.Declare | str]) -> bool:
    """Whether a location is one of the written ones. A local goes by its declaration, a global or field by name."""
    return at[0] in written or (not isinstance(at[-1], ir.Declare) and name_of(at[-1]) in written)
