"""Follow one block along every path of a routine, merging paths on which it fares alike."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from itertools import count
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Variable
from valhalla_audit.flow.graph import Point, evaluated
from valhalla_audit.flow.ownership.execution import Execution
from valhalla_audit.flow.ownership.routines import Routine
from valhalla_audit.flow.ownership.state import Event, State
from valhalla_audit.flow.ownership.values import (
    COMPILED,
    ELEMENT,
    RESULT,
    TARGET,
    THIS,
    Copy,
    Guard,
    Known,
    is_remote,
    name_of,
)

if TYPE_CHECKING:
    from valhalla_audit.flow.ownership.analysis import Analysis

MAX_VISITS = 4_000
MAX_STANDINGS = 16  # ways in which the block may stand at one point
MAX_VARIANTS = 4  # past this many sets of known values at one point, only what they share is kept
MAX_FORKS = 64

End = Literal["return", "throw", "lost", "settled"]


class Outcome(Struct, eq=False):
    """How a path ends. It is `lost` where the last pointer goes, and `settled` where nothing more can be learnt."""

    end: End
    state: State


class Origin(Struct, frozen=True, eq=False):
    """Where the block comes from. A macro or an `#if` may repeat one piece of text as several nodes.

    For a call of a function that allocates for its caller, `handed` holds the paths of `wrapper` on which it does.
    """

    nodes: tuple[ir.Expression, ...]
    wrapper: Routine | None = None
    handed: tuple[Outcome, ...] = ()


class Quest(Struct, frozen=True):
    """`depth` counts the calls from the outermost routine. `watched` is a field that holds the block in any object.

    A `thorough` quest reads the methods of an object that holds the block, which is costly and seldom tells more.
    A `coarse` one takes every branch that is not about the block itself: it shows quickly what may happen.
    """

    family: str
    origin: Origin | None = None
    depth: int = 0
    watched: Variable | None = None
    thorough: bool = False
    coarse: bool = False
    inline: bool = False  # a lambda that runs inside its function, and so shares its locals


def is_given_up(state: State) -> bool:
    """Whether a watched field has parted with the block that it held when the function began."""
    return state.phase == "kept" or (state.phase == "released" and not state.weak)


class Exploration:
    def __init__(self, analysis: Analysis, routine: Routine, quest: Quest) -> None:
        self.analysis = analysis
        self.routine = routine
        self.quest = quest
        self.origins = self._origins()
        self._is_outermost = not quest.depth
        self._leading = routine.graph.leading_to(self.origins) if self.origins else set()
        self._seen: dict[Point, dict[tuple[object, ...], list[State]]] = {}
        self._pending: list[tuple[int, int, State]] = []
        self._order = count()
        self._outcomes: list[Outcome] = []

    def run(self, start: State) -> list[Outcome] | None:
        points = self.routine.graph.points
        self._reach(points[0], start)
        for _ in range(MAX_VISITS):
            if not self._pending or (self.quest.watched and self._is_answered()):
                return self._outcomes if self.routine.graph.whole else None
            number, _, state = heapq.heappop(self._pending)
            if len(self._seen.get(points[number], ())) > MAX_STANDINGS or not self._visit(points[number], state):
                break
        return None

    def _is_answered(self) -> bool:
        state = self._outcomes[-1].state if self._outcomes else None
        return bool(state and is_given_up(state) and state.release and state.release.family == self.quest.family)

    def _origins(self) -> list[Point]:
        origin = self.quest.origin
        if origin is None:
            return []
        first = origin.nodes[0]
        word = ir.called_name(first) if isinstance(first, ir.Call) else ""
        return [
            point
            for point, words in zip(self.routine.graph.points, self.routine.words, strict=True)
            if (not word or word in words) and (code := evaluated(point))
            if any(node in origin.nodes for node in ir.walk(code, lambdas=False))
        ]

    def _visit(self, point: Point, state: State) -> bool:
        if not point.next and point.kind in ("return", "throw"):
            self._finish(point, state.fork())
            return True

        for number, execution in enumerate(self._executions(point, state)):
            if number == MAX_FORKS:
                return False
            self._go_on(point, state, execution)
        return True

    def _is_idle(self, point: Point, state: State) -> bool:
        """Whether a point can change nothing that matters."""
        if point.kind in ("pass", "skip"):
            return True
        if point in self.origins or point.kind not in ("run", "test", "leave"):
            return False
        if point.kind == "leave":
            roots = {at[0] for at in state.cells}
            is_ending = any(each in roots or isinstance(each, ir.Defer) for each in point.ending)
            return not is_ending and not any(isinstance(value, Copy) for value in state.cells.values())
        if state.phase == "before":
            first = self.origins[0]
            is_needed = any(self.routine.is_used(word, first) for word in self.routine.words[point.number])
            return type(point.node) is ir.Log or not (state.cells or is_needed)
        return type(point.node) is ir.Log

    def _is_aside(self, point: Point, state: State, words: set[str]) -> bool:
        """Whether a point has nothing to do with the block. `words` are those that lead to it."""
        if point.kind not in ("run", "test", "each") or point in self.origins or point.handlers:
            return False
        if state.phase == "before" or (THIS,) in state.cells or isinstance(point.node, ir.Return | ir.Throw):
            return point.kind == "test" and state.phase == "before"
        is_guarded = any(isinstance(value, Guard) for value in state.cells.values())
        return not is_guarded and words.isdisjoint(self.routine.words[point.number])

    def _executions(self, point: Point, state: State) -> Iterator[Execution]:
        """A point is run again for each way in which its undecided choices can fall."""
        scripts: list[list[int]] = [[]]
        while scripts:
            execution = Execution(self, point, state.fork(), scripts.pop())
            execution.run()
            scripts += reversed(execution.untried)
            yield execution

    def _go_on(self, point: Point, before: State, execution: Execution) -> None:
        state, following = execution.state, execution.following
        if state.phase == "released":  # the next element is another block
            state.cells = {at: value for at, value in state.cells.items() if ELEMENT not in at}
        is_held = bool(state.holders())
        if state.phase == "kept" or state.again or (state.phase == "released" and self._is_outermost and not is_held):
            self._outcomes.append(Outcome("settled", state))
        elif following is None:
            return
        elif state.phase == "live" and self._is_outermost and not is_held:
            self._outcomes.append(Outcome("lost", state))
        elif self._is_put_away(state, following):
            self._outcomes.append(Outcome("settled", state))
        else:
            self._reach(following, state)
            if point.handlers and execution.has_called and state.phase == before.phase:
                thrown = state.fork()
                thrown.weak = thrown.weak or (state.phase == "live" and not self.quest.watched)
                thrown.trail = Event(state.trail, self.routine.path, point.line, "a call here may throw")
                self._reach(point.handlers[0], thrown)

    def _is_put_away(self, state: State, point: Point) -> bool:
        """Whether the block is in a field, and the rest of the function names neither it nor the field."""
        if not self.origins or self.quest.thorough or state.phase != "live":
            return False
        held = state.holders()
        is_named = any(
            self.routine.is_used(name_of(at[-1]), point) or at[-1] == TARGET or at[0] == RESULT for at in held
        )
        return not is_named and any(at[0] == THIS and is_remote(at) for at in held)

    def _reach(self, start: Point, state: State) -> None:
        """Go on to the next points at which something can happen."""
        pending, passed = [start], {start}
        words = state.words() | {self.quest.watched.name if self.quest.watched else ""} if self.quest.coarse else set()
        if self.quest.coarse:
            state.cells = {
                at: value
                for at, value in state.cells.items()
                if not isinstance(value, Known) or at in (self.routine.result, (COMPILED,))
            }
        for point in pending:
            if state.phase == "before" and point not in self._leading:
                continue
            if self._is_idle(point, state) or (self.quest.coarse and self._is_aside(point, state, words)):
                pending += [each for each in dict.fromkeys(point.next) if each not in passed]
                passed.update(point.next)
            else:
                self._queue(point, state.fork())

    def _queue(self, point: Point, state: State) -> None:
        if state.cells and not self.quest.inline:
            state.keep(lambda at: self.routine.is_wanted(at, point), keeps_last=self._is_outermost)
        variants = self._seen.setdefault(point, {}).setdefault(state.standing(), [])
        known = state.cells.items()
        if any(each.cells.items() <= known for each in variants):
            return
        if len(variants) >= MAX_VARIANTS:
            state.cells = {at: value for at, value in known if all(each.cells.get(at) == value for each in variants)}
        variants.append(state)
        heapq.heappush(self._pending, (point.number, next(self._order), state))

    def _finish(self, point: Point, state: State) -> None:
        held = state.holders()
        for parameter in self.routine.parameters:
            for at in [at for at in state.cells if at[0] is parameter and TARGET not in at]:
                del state.cells[at]
        if state.phase == "live" and self._is_outermost and held and not state.holders():
            state.trail = Event(state.trail, self.routine.path, point.line, "the last pointer to it goes out of scope")
            self._outcomes.append(Outcome("lost", state))
        else:
            self._outcomes.append(Outcome("throw" if point.kind == "throw" else "return", state))
