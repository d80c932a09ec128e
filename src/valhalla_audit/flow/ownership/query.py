"""The question that ownership asks of a routine: what becomes of one block on each path?"""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Variable
from valhalla_audit.flow.graph import Point
from valhalla_audit.flow.ownership.execution import BlockExecution
from valhalla_audit.flow.ownership.state import KEPT, LIVE, RELEASED, BlockState
from valhalla_audit.flow.paths.analysis import Analysis
from valhalla_audit.flow.paths.exploration import End, Exploration, PathEnd, PathQuery
from valhalla_audit.flow.paths.routines import Routine
from valhalla_audit.flow.paths.state import Event
from valhalla_audit.flow.paths.values import ELEMENT, HEAP, RESULT, TARGET, THIS, is_remote, name_of
from valhalla_audit.templates.allocators import Allocator

Counting = Literal["", "exact", "least", "relative"]
"""How references are counted: not at all; from the object's `exact` number that the function owns; from one that it
owns at `least`, so that the path ends when that is dropped; or `relative` to whatever a caller owns."""


class Origin(Struct, frozen=True, eq=False):
    """Where the block is first known: at its allocation, at its release, or where a reference to it is borrowed.

    `allocator` says how the call gives it, and for a release `argument` is its position. For a call of a function
    that allocates for its caller, `handed` holds the paths of `wrapper` on which it does.
    """

    kind: Literal["allocation", "release", "loan"]
    allocator: Allocator | None = None
    argument: int = 0
    wrapper: Routine | None = None
    handed: tuple[PathEnd[BlockState], ...] = ()


class BlockQuery(PathQuery[BlockState], frozen=True, kw_only=True):
    """Asks what becomes of one block, which belongs to a `family` of allocators and releasers.

    `watched` is a field that holds the block in any object, and `singleton` a name that stands for it, as `Py_None`
    does. A `thorough` query reads the methods of an object that holds the block, which is costly and seldom tells more.
    """

    family: str
    counting: Counting = ""
    origin: Origin | None = None
    watched: Variable | None = None
    singleton: str = ""
    thorough: bool = False

    def execution(
        self, exploration: Exploration[BlockState], point: Point, state: BlockState, script: list[int]
    ) -> BlockExecution:
        return BlockExecution(exploration, point, state, script)

    def words(self, state: BlockState) -> set[str] | None:
        words = None if self.thorough else super().words(state)
        return words | {self.watched.name} if self.watched and words is not None else words

    def is_answered(self, outcome: PathEnd[BlockState]) -> bool:
        state = outcome.state
        return bool(self.watched and state.is_given_up and state.release and state.release.family == self.family)

    def end(self, exploration: Exploration[BlockState], state: BlockState, following: Point | None) -> End | None:
        if state.phase == KEPT or state.misuse:
            return "settled"
        if state.phase == RELEASED:
            # The next element is another block, and nothing leads to what is on the heap.
            for at in [at for at in state.cells if ELEMENT in at or (at[0] == HEAP and not state.shared)]:
                del state.cells[at]
            pointers, routine = state.holders() + state.interiors(), exploration.routine
            is_used = any(following is None or routine.is_wanted(at, following) for at in pointers)
            return "settled" if exploration.is_outermost and not is_used else None
        if following is None or state.phase != LIVE:
            return None
        if exploration.is_outermost and not state.holders():
            return "lost"
        return "settled" if self._is_put_away(exploration.routine, state, following) else None

    def exit(self, exploration: Exploration[BlockState], point: Point, state: BlockState) -> End:
        was_held = bool(state.holders())
        end = super().exit(exploration, point, state)
        if self.counting == "relative" and not self.inline:
            # A reference that the callee takes for its result, or for a field, is not the caller's to count.
            for at in state.holders()[: max(state.count - 1, 0)]:
                del state.cells[at]
                state.count, state.shared = state.count - 1, True
                state.retained = state.retained or at[0] in exploration.routine.parameters
        if state.phase == LIVE and exploration.is_outermost and was_held and not state.holders():
            note = "the last pointer to it goes out of scope"
            state.trail = Event(state.trail, exploration.routine.path, point.line, note)
            return "lost"
        return end

    def _is_put_away(self, routine: Routine, state: BlockState, point: Point) -> bool:
        """Whether the block is in a field, and the rest of the function names neither it nor the field."""
        if not self.origins or self.thorough:
            return False
        held = state.holders()
        is_named = any(routine.is_used(name_of(at[-1]), point) or at[-1] == TARGET or at[0] == RESULT for at in held)
        return not is_named and any(at[0] == THIS and is_remote(at) for at in held)


def counting_of(analysis: Analysis, family: str, origin: Origin | None = None) -> Counting:
    """How a query counts references. One taken to an existing object is only one of those that may be owned."""
    if family not in analysis.outside.counted or (origin and origin.kind == "release"):
        return ""
    return "least" if origin is None or (origin.allocator and origin.allocator.acquires is not None) else "exact"


def query_from(
    analysis: Analysis, family: str, nodes: tuple[ir.Node, ...], origin: Origin, coarse: bool = False
) -> BlockQuery:
    """The query that follows a block from the code in `nodes`."""
    counting = counting_of(analysis, family, origin)
    return BlockQuery(origins=nodes, coarse=coarse, family=family, counting=counting, origin=origin)
