"""Where a routine's paths can get to while they avoid some of its points. Rules ask this of the path engine."""

from __future__ import annotations

from collections.abc import Callable, Collection

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.flow.graph import Point
from valhalla_audit.flow.paths.analysis import Analysis
from valhalla_audit.flow.paths.evaluation import PathEndError
from valhalla_audit.flow.paths.execution import Execution
from valhalla_audit.flow.paths.exploration import Exploration, Quest
from valhalla_audit.flow.paths.routines import Routine
from valhalla_audit.flow.paths.state import State

WAITING, AVOIDING = "waiting", "avoiding"


class Course(Struct, frozen=True, eq=False):
    """A path counts from the entry, or once it has passed one of the points in `after`.

    It is given up at an `avoided` point, and on a branch for which `is_closed` holds. It is asked whether any
    gets to a `watched` point.
    """

    avoided: Collection[Point]
    is_closed: Callable[[Point, int], bool]
    after: Collection[Point] | None = None
    watched: Collection[Point] = ()


class Reached(Struct, frozen=True):
    """`returns` and `throws` are the lines at which such paths leave. Unless it `is_whole`, there may be more."""

    points: set[Point]
    returns: list[int]
    throws: list[int]
    is_whole: bool


class _Quest(Quest[State], frozen=True, kw_only=True):
    course: Course
    met: set[Point]

    def execution(self, exploration: Exploration[State], point: Point, state: State, script: list[int]) -> _Execution:
        return _Execution(exploration, point, state, script)

    def minds(self, point: Point) -> bool:
        return point in self.course.avoided or point in self.course.watched or point in (self.course.after or ())


class _Execution(Execution[State]):
    quest: _Quest
    enters_loops = False

    def way(self, point: Point) -> int:
        course, state = self.quest.course, self.state
        if state.phase == AVOIDING:
            self.quest.met.add(point)
            state.phase = WAITING if point in course.avoided else AVOIDING
        if course.after is not None and point in course.after:
            state.phase = AVOIDING
        way = super().way(point)
        state.phase = WAITING if state.phase == AVOIDING and course.is_closed(point, way) else state.phase
        if state.phase == WAITING and course.after is None:
            raise PathEndError
        if isinstance(point.node, ir.Return | ir.Throw):
            self.note(point.line, "", kind="exit")
        return way


def reached(analysis: Analysis, routine: Routine, course: Course) -> Reached:
    quest = _Quest(course=course, met=set())
    paths = analysis.explore(routine, State(phase=AVOIDING if course.after is None else WAITING), quest)
    lines: dict[str, list[int]] = {"return": [], "throw": []}
    for outcome in (each for each in paths.outcomes if each.state.phase == AVOIDING):
        exits = [event.line for event in outcome.state.events() if event.kind == "exit"]
        lines[outcome.end].append(exits[-1] if exits else routine.block.end_line)
    return Reached(quest.met, lines["return"], lines["throw"], paths.is_whole)
