"""Where a routine's paths can get to while they avoid some of its points. Rules ask this of the path engine."""

from __future__ import annotations

from collections.abc import Callable, Collection

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.flow.graph import Point
from valhalla_audit.flow.paths.analysis import Analysis
from valhalla_audit.flow.paths.evaluation import PathEndError
from valhalla_audit.flow.paths.execution import Execution
from valhalla_audit.flow.paths.exploration import Exploration, PathQuery
from valhalla_audit.flow.paths.routines import Routine
from valhalla_audit.flow.paths.state import State

WAITING, AVOIDING = "waiting", "avoiding"


class Avoidance(Struct, frozen=True, eq=False):
    """A question: can a path reach a `watched` point, or an exit, without passing an `avoided` one?

    A path counts from the entry, or once it has passed one of the points in `after`. It is given up at an `avoided`
    point, and on a branch for which `is_closed` holds.
    """

    avoided: Collection[Point]
    is_closed: Callable[[Point, int], bool]
    after: Collection[Point] | None = None
    watched: Collection[Point] = ()


class Reached(Struct, frozen=True):
    """The answer to an `Avoidance`: the `points` that such paths get to.

    `returns` and `throws` are the lines at which such paths leave. Unless it `is_whole`, there may be more.
    """

    points: set[Point]
    returns: list[int]
    throws: list[int]
    is_whole: bool


class _Query(PathQuery[State], frozen=True, kw_only=True):
    avoidance: Avoidance
    met: set[Point]

    def execution(self, exploration: Exploration[State], point: Point, state: State, script: list[int]) -> _Execution:
        return _Execution(exploration, point, state, script)

    def minds(self, point: Point) -> bool:
        return (
            point in self.avoidance.avoided or point in self.avoidance.watched or point in (self.avoidance.after or ())
        )


class _Execution(Execution[State]):
    query: _Query
    enters_loops = False

    def way(self, point: Point) -> int:
        avoidance, state = self.query.avoidance, self.state
        if state.phase == AVOIDING:
            self.query.met.add(point)
            state.phase = WAITING if point in avoidance.avoided else AVOIDING
        if avoidance.after is not None and point in avoidance.after:
            state.phase = AVOIDING
        way = super().way(point)
        state.phase = WAITING if state.phase == AVOIDING and avoidance.is_closed(point, way) else state.phase
        if state.phase == WAITING and avoidance.after is None:
            raise PathEndError
        if isinstance(point.node, ir.Return | ir.Throw):
            self.note(point.line, "", kind="exit")
        return way


def reached(analysis: Analysis, routine: Routine, avoidance: Avoidance) -> Reached:
    query = _Query(avoidance=avoidance, met=set())
    paths = analysis.explore(routine, State(phase=AVOIDING if avoidance.after is None else WAITING), query)
    lines: dict[str, list[int]] = {"return": [], "throw": []}
    for outcome in (each for each in paths.outcomes if each.state.phase == AVOIDING):
        exits = [event.line for event in outcome.state.events() if event.kind == "exit"]
        lines[outcome.end].append(exits[-1] if exits else routine.block.end_line)
    return Reached(query.met, lines["return"], lines["throw"], paths.is_whole)
