"""Carry a path into a callee and out again, through the callee's memoised summary."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Variable
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.flow.ownership import transitions
from valhalla_audit.flow.ownership.state import LIVE, RELEASED, BlockState, Loan, Misuse
from valhalla_audit.flow.paths.confidence import Reason
from valhalla_audit.flow.paths.evaluation import PathEndError, ThrownError
from valhalla_audit.flow.paths.exploration import PathEnd
from valhalla_audit.flow.paths.routines import Routine
from valhalla_audit.flow.paths.values import (
    BUNDLED,
    COMPILED,
    HEAP,
    INSIDE,
    RESULT,
    TARGET,
    THIS,
    UNKNOWN_STATUS,
    WATCHED,
    Address,
    Copy,
    Held,
    Known,
    Location,
    Value,
    compare,
    starts_with,
)
from valhalla_audit.link.cpp.targets import Callee
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.condition import conjoin, satisfiable

if TYPE_CHECKING:
    from valhalla_audit.flow.ownership.execution import BlockExecution
    from valhalla_audit.flow.ownership.query import BlockQuery

MAX_CALL_DEPTH = 5  # into the functions that are given the pointer
MAX_COUNTED_DEPTH = 3  # past this, a function is taken to borrow a reference, as by convention it does
MAX_BUNDLE_DEPTH = 2  # what is known of a container is too vague to be worth more


class Argument(Struct):
    node: ir.Expression
    at: Location
    value: Value


class EvaluatedCall(Struct):
    """A call with its operands evaluated. `receiver` is the object of a method."""

    node: ir.Node
    name: str
    arguments: Sequence[Argument]
    receiver: Location | None = None


class Handover:
    """Maps the caller's state into a callee, as its starting `cells`, and the callee's final state back."""

    def __init__(self, state: BlockState, routine: Routine, call: EvaluatedCall, is_counted: bool = False) -> None:
        self.routine = routine
        self.cells: dict[Location, Value] = {}
        self._state = state
        self._is_counted = is_counted  # named constants seldom decide a count, and each one costs a summary
        self._links: list[tuple[Location, Location]] = []
        if call.receiver:
            self._give((THIS,), _address(call.receiver))
        for parameter, argument in zip(routine.parameters, call.arguments, strict=False):
            is_reference = type_name(parameter.type).reference
            self._give((parameter,), Address(argument.at) if is_reference else argument.value)
            if is_reference and argument.at == (INSIDE,):
                self.cells[parameter,] = Held.BLOCK
        for at, value in state.cells.items():
            is_flag = isinstance(at[0], Variable) and isinstance(value, Known) and routine.mentions(at[0].name)
            if is_flag or at[0] == COMPILED:
                self.cells[at] = value

    def _give(self, inner: Location, value: Value, depth: int = 3) -> None:
        if isinstance(value, Address):
            self._links.append(((*inner, TARGET), value.location))
            self._give((*inner, TARGET), self._state.read(value.location), depth)
        elif isinstance(value, Copy):
            outer = value.location
            self._links.append(((*inner, TARGET), (*outer, TARGET)))
            for at, part in self._state.cells.items():
                if depth and len(at) > len(outer) and starts_with(at, outer) and self._state.carries(part):
                    self._give(inner + at[len(outer) :], part, depth - 1)
        elif isinstance(value, Held):
            self.cells[inner] = value
        elif (
            isinstance(value, Known) and (value.name or value.value in (0, 1)) and not (self._is_counted and value.name)
        ):
            self.cells[inner] = structs.replace(value, telling=False)

    def outside(self, at: Location, result: Location) -> Location:
        """The caller's name for a location of the callee."""
        if at[0] == RESULT:
            return result + at[1:]
        for inner, outer in reversed(self._links):
            if starts_with(at, inner):
                return outer + at[len(inner) :]
        is_own = at[0] == THIS or (isinstance(at[0], ir.Node) and not getattr(at[0], "static", False))
        return (HEAP, *at[1:]) if is_own else at

    def come_back(self, run: BlockExecution, call: EvaluatedCall, inner: BlockState) -> Value:
        """Apply the end of one of the callee's paths to the caller's state, and give the call's value."""
        state, result = run.state, (call.node,)
        run.temporaries.append(call.node)
        remaining = inner.holders()
        for at, value in self.cells.items():
            if isinstance(value, Held) and TARGET in at and at not in remaining:
                state.cells.pop(self.outside(at, result), None)
        for at in remaining:
            if inner.cells[at] != self.cells.get(at):
                run.store(self.outside(at, result), inner.cells[at], call.node.line)
        is_relative = bool(run.query.counting and state.phase and not state.is_gone)
        is_moved = inner.phase != (LIVE if is_relative else state.phase) or inner.misuse or inner.count != 1
        if is_moved or not self.cells.keys() >= set(remaining) or not (remaining or is_relative):
            if inner.condition and satisfiable(both := conjoin(state.condition, inner.condition)):
                state.cells[COMPILED,] = Known(name=both)
            for event in inner.events():
                state.trail = structs.replace(event, previous=state.trail)
        if inner.phase == RELEASED and state.phase != RELEASED and Held.BUNDLE in self.cells.values():
            transitions.forget_pointers(run)
        state.owner, state.release = inner.owner or state.owner, state.release or inner.release
        state.misuse = inner.misuse and Misuse(inner.misuse.kind, call.node.line)
        state.doubt, state.lent = state.doubt or inner.doubt, tuple(dict.fromkeys(state.lent + inner.lent))
        state.reasons, state.retained = state.reasons | inner.reasons, state.retained or inner.retained
        state.shared, state.exposed = state.shared or inner.shared, state.exposed or inner.exposed
        if is_relative and inner.phase == LIVE:
            _recount(run, call, inner)
        else:
            state.phase, state.count = inner.phase, inner.count
        if state.holders(result):
            return state.read(result)
        returned = inner.cells.get((RESULT,))
        return returned if isinstance(returned, Known) and not returned.assumed else None


Way = tuple[Handover, PathEnd[BlockState]]


def _recount(run: BlockExecution, call: EvaluatedCall, inner: BlockState) -> None:
    """Add a callee's change to the count of references. It counts from 1, whatever its caller owns."""
    state = run.state
    count = state.count + inner.count - 1
    if count < min(state.count, 0) and run.query.counting == "exact" and not inner.owner:
        state.misuse = Misuse("release", call.node.line)
        run.note(call.node.line, f"`{call.name}` drops a reference that this function does not own")
    elif count != state.count:
        transitions.recount(run, max(count, 0) if run.query.counting == "least" else count)


def enter(run: BlockExecution, call: EvaluatedCall, callees: Sequence[Callee]) -> Value:
    """Go through one of the functions that a call may run, along one of its paths."""
    state = run.state
    ways = _ways(run, call, callees)
    if ways is None:
        if not run.query.counting or state.is_gone:
            return lend(run, call)
        run.note(call.node.line, f"`{call.name}` is taken to borrow it")
        state.shared, state.reasons = True, state.reasons | {Reason.NOT_UNDERSTOOD}
        return None
    if not ways:
        if any(run.analysis.returns(each.function) for each in callees):  # though no path that was followed does
            return lend(run, call)
        raise PathEndError
    phase = _phase_inside(run)
    disposing = [outcome for crossing, outcome in ways if _disposes(crossing, outcome, phase)]
    if not disposing and len({_effect(*way)[1:4] + _effect(*way)[6:] for way in ways}) == 1:
        state.shared = state.shared or any(outcome.state.shared for _, outcome in ways)
        state.retained = state.retained or any(outcome.state.retained for _, outcome in ways)
        state.reasons = state.reasons.union(*(outcome.state.reasons for _, outcome in ways))
        value = ways[0][0].come_back(run, call, ways[0][1].state)
        return value if len(ways) == 1 else None
    crossing, outcome = ways[run.choose(len(ways))]
    others = [each for _, each in ways if (each in disposing) != (outcome in disposing)]
    is_told = all(compare("==", _result(outcome), _result(each)) is False for each in others)
    if others and (outcome not in disposing or outcome.state.misuse) and not run.query.watched:
        state.reasons |= {Reason.SOMETIMES}
    if others and outcome not in disposing and state.phase == LIVE:
        run.note(call.node.line, f"`{call.name}` neither keeps nor releases it on one of its paths")
        if not is_told:
            run.doubt(call.node.line, f"`{call.name}` keeps or releases it on some paths only")
    value = resume(run, call, crossing, outcome)
    if others and outcome in disposing and state.phase == RELEASED:
        state.reasons |= {Reason.SOMETIMES}
        if not is_told:
            run.doubt(call.node.line, f"`{call.name}` releases it on some paths only")
    return telling(value) if others else value


def _ways(run: BlockExecution, call: EvaluatedCall, callees: Sequence[Callee]) -> list[Way] | None:
    """The paths through the callees that differ for the caller; None when one of them cannot be followed."""
    ways: list[Way] = []
    phase, counting = _phase_inside(run), run.query.counting
    query = structs.replace(
        run.query,
        origins=(),
        origin=None,
        watched=None,
        singleton="",
        depth=run.query.depth + 1,
        inline=False,
        counting="relative" if counting and phase == LIVE else counting,
    )
    here = conjoin(run.state.condition, run.reading.condition(call.node))
    symbol = run.analysis.cpp.symbol
    compiled = [each for each in callees if satisfiable(conjoin(here, symbol(each.function).condition))]
    for callee in compiled or callees:
        # Only the class of the object changes what a method does with a pointer.
        reading = run.analysis.cpp.reading(callee.function, callee.this if query.thorough else None, callee.bindings)
        routine = run.analysis.routine(reading)
        crossing = Handover(run.state, routine, call, bool(counting))
        is_vague = Held.BUNDLE in crossing.cells.values() or phase == RELEASED
        deepest = MAX_BUNDLE_DEPTH if is_vague else MAX_COUNTED_DEPTH if counting else MAX_CALL_DEPTH
        is_readable = query.depth <= deepest and reading.body.whole
        outcomes = _summary(run, routine, crossing.cells, phase, query) if is_readable else None
        if outcomes is None:
            return None
        ways += [(crossing, each) for each in outcomes if each.end != "throw"]
    if any(each.state.count <= 1 for _, each in ways):  # a reference that is only sometimes left is the callee's leak
        ways = [way for way in ways if way[1].state.count <= 1]
    return list({_effect(*way): way for way in reversed(ways)}.values())[::-1]


def _phase_inside(run: BlockExecution) -> str:
    return LIVE if run.query.counting and not run.state.is_gone else run.state.phase


def _summary(
    run: BlockExecution, routine: Routine, cells: dict[Location, Value], phase: str, query: BlockQuery
) -> list[PathEnd[BlockState]] | None:
    """A callee's paths, coarse if that will do: most callees only look at what they are given."""
    start, first = BlockState(cells, phase), structs.replace(query, coarse=not query.thorough)
    found = run.summary(routine, start, first).all
    if first == query or found is None:
        return found
    states = [each.state for each in found]
    if all(s.stage == start.stage and not s.misuse and cells.keys() >= set(s.holders()) for s in states):
        return found
    return run.summary(routine, start, query).all


def resume(run: BlockExecution, call: EvaluatedCall, crossing: Handover, outcome: PathEnd[BlockState]) -> Value:
    """Go on in the caller after one path of a callee, and give the call's value."""
    value = crossing.come_back(run, call, outcome.state)
    if outcome.end == "settled" or run.state.misuse:
        raise PathEndError
    if outcome.end == "throw":
        raise ThrownError
    return value


def telling(value: Value) -> Value:
    """A value, marked as one that tells what happened to the block."""
    return structs.replace(value, telling=True) if isinstance(value, Known) else value or UNKNOWN_STATUS


def lend(run: BlockExecution, call: EvaluatedCall, is_outside: bool = False) -> Value:
    """Record that code which cannot be read gets the pointer, and may keep or release it."""
    step = Step(run.routine.path, call.node.line, f"it is given to `{call.name}`, which may keep or release it")
    loan = Loan(step, call.name if is_outside else "")
    if loan not in run.state.lent and not run.state.is_gone:
        run.note(step.line, step.note)
        run.state.lent += (loan,)
        run.state.shared = bool(run.query.counting)
    return None


def _address(at: Location) -> Value:
    return Held.BLOCK if at == (INSIDE,) else Held.BUNDLE if at[0] == BUNDLED else Address(at)


def _result(outcome: PathEnd[BlockState]) -> Value:
    return outcome.state.cells.get((RESULT,))


def _effect(crossing: Handover, outcome: PathEnd[BlockState]) -> tuple[object, ...]:
    state = outcome.state
    holders = frozenset(crossing.outside(at, (RESULT,)) for at in state.holders())
    result = _result(outcome) if isinstance(_result(outcome), Known) else None
    release = state.release if state.stage != (LIVE, 1) else None
    unsure = bool(state.doubt), bool(state.lent), state.is_unusual
    return result, state.stage, release, holders, bool(state.misuse), (state.shared, state.retained), *unsure


def _disposes(crossing: Handover, outcome: PathEnd[BlockState], phase: str) -> bool:
    """Whether the callee releases the block, puts the pointer somewhere new, or gives it to unknown code."""
    fresh = (at for at in outcome.state.holders() if at not in crossing.cells and at[0] not in (RESULT, WATCHED))
    state = outcome.state
    return state.stage != (phase, 1) or bool(state.misuse or state.lent or any(fresh))
