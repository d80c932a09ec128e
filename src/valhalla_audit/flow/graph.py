"""The control flow of one body: branches, loops, jumps, exceptions, the ends of scopes and `#if` variants."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Literal

from msgspec import Struct

from valhalla_audit.facts.cpp import ir

Kind = Literal["pass", "run", "test", "configured", "each", "skip", "leave", "return", "throw"]
Scoped = ir.Declare | ir.Defer


class Point(Struct, eq=False):
    """One step of a body. Points are numbered in source order.

    run         a statement that has no other inside it; `node` is the statement
    test        goes on to `next[0]` when `node` is true and to `next[1]` when not; `&&`, `||` and `!` are taken apart
    configured  branches as a test does, on the `#if` condition of `node`
    each        branches as a test does, on whether the range-for `node` has another element
    skip        a loop ends before its first round
    leave       the locals and guards in `ending` go out of scope, in that order
    return, throw   the two ways out of the body

    `handlers` leads to the `catch` clauses that an exception from a call here would reach.
    """

    number: int
    kind: Kind
    line: int
    node: ir.Node | None = None
    next: list[Point] = []
    handlers: tuple[Point, ...] = ()
    ending: tuple[Scoped, ...] = ()
    repeats: bool = False  # it decides whether a loop goes on
    jumps: str = ""  # the label that it goes to


class ControlFlowGraph(Struct, eq=False, dict=True):
    """The points of one body. `whole` is false when a `goto` has no label.

    A lambda's body is not part of it: build a graph of its own.
    """

    points: list[Point]
    whole: bool

    @property
    def entry(self) -> Point:
        return self.points[0]

    def leading_to(self, targets: Iterable[Point]) -> set[Point]:
        """The targets, and every point from which one can be reached."""
        return _closure(targets, lambda point: self._before.get(point, ()))

    @cached_property
    def _before(self) -> dict[Point, list[Point]]:
        before: dict[Point, list[Point]] = {}
        for point in self.points:
            for following in (*point.next, *point.handlers):
                before.setdefault(following, []).append(point)
        return before

    def reachable(self, start: Iterable[Point], avoiding: Callable[[Point], bool] = lambda _: False) -> set[Point]:
        """The points that can be reached from `start` without going on from one that is to be avoided."""
        return _closure(start, lambda point: () if avoiding(point) else (*point.next, *point.handlers))


def build_graph(body: ir.Block) -> ControlFlowGraph:
    return _Builder().build(body)


def evaluated(point: Point) -> ir.Node | None:
    """The code that runs at a point itself."""
    if isinstance(point.node, ir.ForEach):
        return point.node.range
    return point.node if point.kind in ("run", "test") else None


def _closure(start: Iterable[Point], neighbours: Callable[[Point], Iterable[Point]]) -> set[Point]:
    found = set(start)
    pending = list(found)
    while pending:
        fresh = set(neighbours(pending.pop())) - found
        found |= fresh
        pending += fresh
    return found


_Ends = list[tuple[Point, int]]  # the edges that still lack their target


class _Target(Struct):
    """Where a jump goes: how many locals are alive there, and the edges that wait for it."""

    depth: int
    ends: _Ends = []


class _Builder:
    def __init__(self) -> None:
        self._points: list[Point] = []
        self._ends: _Ends = []
        self._alive: list[Scoped] = []
        self._jumps = {"return": _Target(0), "throw": _Target(0)}
        self._labels: dict[str, list[tuple[Point, set[Scoped], set[ir.Node]]]] = {}
        self._gotos: list[tuple[Point, set[ir.Node]]] = []
        self._variants: set[ir.Node] = set()  # the `#if` groups around here; each may have its own copy of a label
        self._cases: list[tuple[ir.Case, Point]] = []
        self._trying: list[Point] = []

    def build(self, body: ir.Block) -> ControlFlowGraph:
        self._add("pass", body.line)
        self._statement(body)
        self._ends += self._jumps["return"].ends
        self._add("return", body.end_line, exits=0)
        self._ends = self._jumps["throw"].ends
        self._add("throw", body.end_line, exits=0)
        for point, variants in self._gotos:
            copies = self._labels.get(point.jumps, [])
            target, alive, _ = max(copies, key=lambda each: len(each[2] & variants)) if copies else (None, set(), None)
            point.ending = tuple(each for each in point.ending if each not in alive)
            point.next = [target] if target else []
        return ControlFlowGraph(self._points, all(point.next for point, _ in self._gotos))

    def _add(self, kind: Kind, line: int, node: ir.Node | None = None, exits: int = 1) -> Point:
        point = Point(len(self._points), kind, line, node)
        point.next = [point] * exits
        self._points.append(point)
        self._join(point)
        self._ends = [(point, 0)] if exits else []
        if node is not None:
            self._trying.append(point)
        return point

    def _join(self, target: Point) -> None:
        for point, slot in self._ends:
            point.next[slot] = target
        self._ends = []

    def _take(self) -> _Ends:
        ends, self._ends = self._ends, []
        return ends

    def _leave(self, depth: int, line: int) -> None:
        if self._alive[depth:] and self._ends:
            self._add("leave", line).ending = tuple(reversed(self._alive[depth:]))

    def _jump(self, kind: str, line: int) -> None:
        # A stray `break` belongs to a loop that an unexpanded macro opens.
        if target := self._jumps.get(kind):
            self._leave(target.depth, line)
            target.ends += self._take()

    def _statement(self, node: ir.Statement) -> None:
        match node:
            case ir.Block():
                self._block(node)
            case ir.Evaluate(expression=ir.Inline(body=body)):
                self._block(body)
            case ir.If():
                otherwise = self._test(node.test)
                self._statement(node.then)
                done, self._ends = self._ends, otherwise
                if node.otherwise:
                    self._statement(node.otherwise)
                self._ends += done
            case ir.Loop() | ir.ForEach():
                self._loop(node)
            case ir.Switch():
                self._switch(node)
            case ir.Try():
                self._try(node)
            case ir.Configured():
                point = self._add("configured", node.line, node, exits=2)
                self._variants.add(node)
                for statement in node.statements:
                    self._statement(statement)
                self._variants.remove(node)
                self._ends.append((point, 1))
            case ir.Case():
                self._cases.append((node, self._add("pass", node.line)))
            case ir.Label():
                label = self._add("pass", node.line), set(self._alive), set(self._variants)
                self._labels.setdefault(node.name, []).append(label)
            case ir.Jump(kind="goto"):
                point = self._add("leave", node.line, exits=0)
                point.ending, point.jumps = tuple(reversed(self._alive)), node.label
                self._gotos.append((point, set(self._variants)))
            case ir.Jump():
                self._jump(node.kind, node.line)
            case ir.Return() | ir.Throw():
                self._add("run", node.line, node)
                self._jump("return" if isinstance(node, ir.Return) else "throw", node.line)
            case ir.Using():
                pass
            case _:
                self._add("run", node.line, node)
                if isinstance(node, ir.Defer) or (isinstance(node, ir.Declare) and not node.static):
                    self._alive.append(node)

    def _block(self, block: ir.Block) -> None:
        depth = len(self._alive)
        for statement in block.statements:
            self._statement(statement)
        self._leave(depth, block.end_line)
        del self._alive[depth:]

    def _test(self, node: ir.Expression | None, repeats: bool = False) -> _Ends:
        """Goes on where the test is true, and gives the edges on which it is false."""
        match node:
            case None | ir.Constant(value="true" | "1"):
                return []
            case ir.Constant(value="false" | "0"):
                return self._take()
            case ir.Unary(op="!"):
                self._ends, otherwise = self._test(node.operand, repeats), self._ends
                return otherwise
            case ir.Binary(op="&&"):
                return self._test(node.left, repeats) + self._test(node.right, repeats)
            case ir.Binary(op="||"):
                self._ends, settled = self._test(node.left, repeats), self._ends
                otherwise = self._test(node.right, repeats)
                self._ends += settled
                return otherwise
        point = self._add("test", node.line, node, exits=2)
        point.repeats = repeats
        return [(point, 1)]

    def _goes_on(self, loop: ir.Loop | ir.ForEach) -> _Ends:
        if isinstance(loop, ir.Loop):
            return self._test(loop.test, repeats=True)
        return [(self._add("each", loop.line, loop, exits=2), 1)]

    def _loop(self, loop: ir.Loop | ir.ForEach) -> None:
        outer, depth = self._jumps, len(self._alive)
        done, again = _Target(depth), _Target(depth)
        self._jumps = outer | {"break": done, "continue": again}
        if not (isinstance(loop, ir.Loop) and loop.body_first) and (skipping := self._goes_on(loop)):
            entering, self._ends = self._ends, skipping
            self._add("skip", loop.line)
            done.ends, self._ends = self._ends, entering
        top = self._add("pass", loop.line)
        self._statement(loop.body)
        self._leave(depth, loop.line)
        del self._alive[depth:]
        self._ends += again.ends
        if isinstance(loop, ir.Loop) and loop.step:
            self._add("run", loop.step.line, ir.Evaluate(loop.step.line, loop.step))
        done.ends += self._goes_on(loop)
        self._join(top)
        self._ends, self._jumps = done.ends, outer
        if isinstance(loop, ir.ForEach):
            self._add("leave", loop.line).ending = (loop.variable,)

    def _switch(self, switch: ir.Switch) -> None:
        """The value is kept in a nameless local, which is then compared with each case in turn."""
        local = ir.Declare(switch.line, "switch", "auto", switch.value)
        self._statement(local)
        choosing, outer, cases = self._take(), self._jumps, self._cases
        done = _Target(len(self._alive))
        self._jumps, self._cases = outer | {"break": done}, []
        self._block(switch.body)
        done.ends += self._take()
        self._ends = choosing
        for case, label in self._cases:
            if case.value:
                chosen = ir.Name(case.line, local.name, local.name, local)
                otherwise = self._test(ir.Binary(case.line, "==", chosen, case.value))
                self._join(label)
                self._ends = otherwise
        for case, label in self._cases:
            if case.value is None:
                self._join(label)
        self._ends += done.ends
        self._jumps, self._cases = outer, cases

    def _try(self, node: ir.Try) -> None:
        """Types are not compared: an exception is taken to reach any of the handlers, and to get no further."""
        outer, trying = self._jumps, self._trying
        thrown = _Target(len(self._alive))
        self._jumps, self._trying = outer | {"throw": thrown}, []
        self._block(node.body)
        covered, self._jumps, self._trying = self._trying, outer, trying
        done, self._ends = self._ends, thrown.ends
        caught = self._add("pass", node.body.end_line, exits=len(node.handlers))
        unwinding = Point(len(self._points), "leave", node.body.end_line, next=[caught])
        self._points.append(unwinding)
        inside = (point.node for point in reversed(covered))
        unwinding.ending = tuple(each for each in inside if isinstance(each, ir.Declare | ir.Defer))
        for point in covered:
            point.handlers = (unwinding,)
        for slot, handler in enumerate(node.handlers):
            self._ends = [(caught, slot)]
            self._block(handler.body)
            done += self._ends
        self._ends = done
