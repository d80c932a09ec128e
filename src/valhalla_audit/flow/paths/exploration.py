"""Follow every path of a routine, merging those that a query cannot tell apart."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from itertools import count
from typing import TYPE_CHECKING, Generic, Literal

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.flow.graph import Point
from valhalla_audit.flow.paths.confidence import Reason
from valhalla_audit.flow.paths.routines import Routine
from valhalla_audit.flow.paths.state import BEFORE, Event, S
from valhalla_audit.flow.paths.values import COMPILED, TARGET, THIS, Copy, Known, ScopeGuard

if TYPE_CHECKING:
    from valhalla_audit.flow.paths.analysis import Analysis
    from valhalla_audit.flow.paths.execution import Execution

# Visits of points, with those in the summaries that are used. Each summary counts once, even if it was cached.
MAX_VISITS = 4_000
MAX_CALLEE_VISITS = 600
MAX_STANDINGS = 16  # states at one point that cannot be merged: see `State.standing`
MAX_VARIANTS = 4  # past this many sets of known values at one point, only what they share is kept
MAX_FORKS = 64

End = Literal["return", "throw", "lost", "settled"]


class PathEnd(Struct, Generic[S], eq=False):
    """How a path ends. It is `lost` where the last pointer goes, and `settled` where nothing more can be learnt."""

    end: End
    state: S


class ExploredPaths(Struct, Generic[S], eq=False):
    """The paths that were followed to their ends. Unless it `is_whole`, a limit kept others from being followed."""

    outcomes: list[PathEnd[S]]
    is_whole: bool
    visits: int

    @property
    def all(self) -> list[PathEnd[S]] | None:
        return self.outcomes if self.is_whole else None


class PathQuery(Struct, Generic[S], frozen=True, kw_only=True):
    """One question about a routine's paths. Each kind of bug derives its own.

    origins  the code at which a path leaves the phase `before`; a macro or an `#if` may repeat one piece of text
    depth    the calls from the outermost routine
    coarse   take every branch that is not about what is followed: that shows quickly what may happen
    inline   the routine is a lambda that runs inside its function, and so shares its locals
    """

    origins: tuple[ir.Node, ...] = ()
    depth: int = 0
    coarse: bool = False
    inline: bool = False

    def execution(self, exploration: Exploration[S], point: Point, state: S, script: list[int]) -> Execution[S]:
        """The transfer function."""
        raise NotImplementedError

    def end(self, exploration: Exploration[S], state: S, following: Point | None) -> End | None:
        """How a path ends, if it does after a point. With no point `following`, one that does not end is dropped."""
        return None

    def exit(self, exploration: Exploration[S], point: Point, state: S) -> End:
        """How a path ends that leaves the routine. The parameters are still in the state."""
        exploration.drop_parameters(state)
        return "throw" if point.kind == "throw" else "return"

    def words(self, state: S) -> set[str] | None:
        """The identifiers without which code is of no concern; None when any code may be."""
        return None if state.cells.get((THIS,)) else state.words()

    def minds(self, point: Point) -> bool:
        """Whether a point must be run even if it changes no value."""
        return False

    def is_answered(self, outcome: PathEnd[S]) -> bool:
        """Whether one path makes the others needless."""
        return False


class Exploration(Generic[S]):
    """One run of a query over a routine: a work list of points and states, taken in source order."""

    def __init__(self, analysis: Analysis, routine: Routine, query: PathQuery[S]) -> None:
        self.analysis = analysis
        self.routine = routine
        self.query = query
        self.origins = routine.points_with(query.origins)
        self.is_outermost = not query.depth
        self._leading: set[Point] = set()
        self._seen: dict[Point, dict[tuple[object, ...], list[S]]] = {}
        self._pending: list[tuple[int, int, S]] = []
        self._order = count()
        self._visits = 0
        self._used: set[ExploredPaths[S]] = set()
        self._outcomes: list[PathEnd[S]] = []

    def run(self, start: S, at: Iterable[Point] | None = None) -> ExploredPaths[S]:
        """From the routine's entry, or from other points."""
        graph, outcomes = self.routine.graph, self._outcomes
        self._leading = graph.leading_to(self.origins) if at is None and self.origins else set(self.origins)
        for point in [graph.entry] if at is None else at:
            self._reach(point, start.fork())
        while self._visits < (MAX_VISITS if self.is_outermost else MAX_CALLEE_VISITS):
            self._visits += 1
            if not self._pending or (outcomes and self.query.is_answered(outcomes[-1])):
                return ExploredPaths(outcomes, graph.whole, self._visits)
            number, _, state = heapq.heappop(self._pending)
            point = graph.points[number]
            if len(self._seen.get(point, ())) > MAX_STANDINGS or not self._visit(point, state):
                break
        return ExploredPaths(outcomes, False, self._visits)

    def summary(self, routine: Routine, start: S, query: PathQuery[S]) -> ExploredPaths[S]:
        """A callee's paths, which count against this exploration's own limit."""
        paths = self.analysis.summary(routine, start, query)
        if paths not in self._used:
            self._used.add(paths)
            self._visits += paths.visits
        return paths

    def drop_parameters(self, state: S) -> None:
        parameters = self.routine.parameters
        state.cells = {at: value for at, value in state.cells.items() if TARGET in at or at[0] not in parameters}

    def _visit(self, point: Point, state: S) -> bool:
        if not point.next and point.kind in ("return", "throw"):
            state = state.fork()
            self._outcomes.append(PathEnd(self.query.exit(self, point, state), state))
            return True
        for number, execution in enumerate(self._executions(point, state)):
            if number == MAX_FORKS:
                return False
            self._go_on(point, state, execution)
        return True

    def _is_idle(self, point: Point, state: S) -> bool:
        """Whether a point can change nothing that matters."""
        if point.kind in ("pass", "skip"):
            return True
        if point in self.origins or point.kind not in ("run", "test", "leave") or self.query.minds(point):
            return False
        if point.kind == "leave":
            is_jump = point.jumps and state.phase and not self.query.coarse
            return not is_jump and not (point.ending and state.minds_end_of(point.ending))
        if state.phase == BEFORE:
            is_needed = any(self.routine.is_used(word, self.origins[0]) for word in self.routine.words[point.number])
            return type(point.node) is ir.Log or not (state.cells or is_needed)
        return type(point.node) is ir.Log

    def _is_aside(self, point: Point, state: S, words: set[str] | None) -> bool:
        """Whether a point has nothing to do with what is followed. `words` are those that lead to it."""
        if point.kind not in ("run", "test", "each") or point in self.origins or point.handlers:
            return False
        if state.phase == BEFORE or words is None or isinstance(point.node, ir.Return | ir.Throw):
            return point.kind == "test" and state.phase == BEFORE
        return words.isdisjoint(self.routine.words[point.number])

    def _skips_nothing(self, point: Point, state: S, words: set[str] | None) -> bool:
        """Whether a point is an `#if` around a run of statements that have nothing to do with what is followed."""
        if point.kind != "configured":
            return False
        inside, after = point.next
        while inside.number < after.number and len(inside.next) == 1 and inside.next[0].number > inside.number:
            if not (self._is_aside(inside, state, words) or self._is_idle(inside, state)):
                return False
            inside = inside.next[0]
        return inside is after

    def _executions(self, point: Point, state: S) -> Iterator[Execution[S]]:
        """A point is run again for each way in which its undecided choices can fall."""
        scripts: list[list[int]] = [[]]
        while scripts:
            execution = self.query.execution(self, point, state.fork(), scripts.pop())
            execution.run()
            scripts += reversed(execution.untried)
            yield execution

    def _go_on(self, point: Point, before: S, execution: Execution[S]) -> None:
        state, following = execution.state, execution.following
        if end := self.query.end(self, state, following):
            self._outcomes.append(PathEnd(end, state))
        elif following is not None:
            self._reach(following, state)
            if point.handlers and execution.has_called and state.stage == before.stage:
                thrown = state.fork()
                thrown.reasons |= {Reason.EXCEPTION} if state.phase else set()
                thrown.trail = Event(state.trail, self.routine.path, point.line, "a call here may throw")
                self._reach(point.handlers[0], thrown)

    def _reach(self, start: Point, state: S) -> None:
        """Go on to the next points at which something can happen."""
        pending, passed, words = [start], {start}, None
        if is_coarse := self.query.coarse:
            kept = (self.routine.result, (COMPILED,))
            state.cells = {at: value for at, value in state.cells.items() if type(value) is not Known or at in kept}
            words = None if ScopeGuard in map(type, state.cells.values()) else self.query.words(state)
        for point in pending:
            if state.phase == BEFORE and point not in self._leading:
                continue
            is_aside = is_coarse and (self._is_aside(point, state, words) or self._skips_nothing(point, state, words))
            if is_aside or self._is_idle(point, state):
                for following in point.next:
                    if following not in passed:
                        passed.add(following)
                        pending.append(following)
            else:
                self._queue(point, state.fork())

    def _queue(self, point: Point, state: S) -> None:
        if state.cells and not self.query.inline:
            state.keep(lambda at: self.routine.is_wanted(at, point), keeps_last=self.is_outermost)
        variants = self._seen.setdefault(point, {}).setdefault(state.standing(), [])
        known = state.cells.items()
        if any(each.cells.items() <= known for each in variants):
            return
        if len(variants) >= MAX_VARIANTS:
            shared = {at: value for at, value in known if all(each.cells.get(at) == value for each in variants)}
            # What is forgotten here may have ruled out a later branch.
            state.forgotten |= {at for at, value in known if at not in shared and type(value) in (Known, Copy)}
            state.cells = shared
        variants.append(state)
        heapq.heappush(self._pending, (point.number, next(self._order), state))
