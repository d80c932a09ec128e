"""Carry a path into a callee and out again, through the callee's memoised summary."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Variable
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.flow.ownership.evaluation import Evaluation, PathEndError
from valhalla_audit.flow.ownership.routines import Routine
from valhalla_audit.flow.ownership.state import State
from valhalla_audit.flow.ownership.values import (
    BUNDLED,
    COMPILED,
    HEAP,
    INSIDE,
    MURKY,
    RESULT,
    TARGET,
    THIS,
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
    from valhalla_audit.flow.ownership.exploration import Outcome

MAX_CALL_DEPTH = 5  # into the functions that are given the pointer
MAX_BUNDLE_DEPTH = 2  # what is known of a container is too vague to be worth more


class ThrownError(Exception):
    """The callee leaves by an exception."""


class Argument(Struct):
    node: ir.Expression
    at: Location
    value: Value


class Invocation(Struct):
    """A call with its operands evaluated. `receiver` is the object of a method."""

    node: ir.Node
    name: str
    arguments: Sequence[Argument]
    receiver: Location | None = None


class Crossing:
    """What a callee is given, and which of its locations are the caller's under other names."""

    def __init__(self, state: State, routine: Routine, call: Invocation) -> None:
        self.routine = routine
        self.cells: dict[Location, Value] = {}
        self._state = state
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
        elif isinstance(value, Known) and (value.name or value.value in (0, 1)):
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

    def come_back(self, run: Evaluation, call: Invocation, inner: State) -> Value:
        state, result = run.state, (call.node,)
        run.temporaries.append(call.node)
        remaining = inner.holders()
        for at, value in self.cells.items():
            if isinstance(value, Held) and TARGET in at and at not in remaining:
                state.cells.pop(self.outside(at, result), None)
        for at in remaining:
            if inner.cells[at] != self.cells.get(at):
                run.store(self.outside(at, result), inner.cells[at], call.node.line)
        if inner.phase != state.phase or inner.again or not self.cells.keys() >= set(remaining) or not remaining:
            if inner.condition and satisfiable(both := conjoin(state.condition, inner.condition)):
                state.cells[COMPILED,] = Known(name=both)
            for event in inner.events():
                state.trail = structs.replace(event, previous=state.trail)
        if inner.phase == "released" and state.phase != "released":
            state.exposed = False
            if Held.BUNDLE in self.cells.values():
                state.cells = {at: value for at, value in state.cells.items() if not isinstance(value, Held)}
        state.phase, state.owner = inner.phase, inner.owner
        state.release, state.again = state.release or inner.release, inner.again
        state.doubt, state.lent = state.doubt or inner.doubt, tuple(dict.fromkeys(state.lent + inner.lent))
        state.weak, state.exposed = state.weak or (inner.weak and not run.quest.watched), state.exposed or inner.exposed
        if state.holders(result):
            return state.read(result)
        returned = inner.cells.get((RESULT,))
        return returned if isinstance(returned, Known) and not returned.assumed else None


def enter(run: Evaluation, call: Invocation, callees: Sequence[Callee]) -> Value:
    """Go through one of the functions that a call may run, along one of its paths."""
    ways: list[tuple[Crossing, Outcome]] = []
    quest = structs.replace(run.quest, origin=None, watched=None, depth=run.quest.depth + 1, inline=False)
    here = conjoin(run.state.condition, run.reading.condition(call.node))
    symbol = run.analysis.cpp.symbol
    compiled = [each for each in callees if satisfiable(conjoin(here, symbol(each.function).condition))]
    for callee in compiled or callees:
        # Only the class of the object changes what a method does with a pointer.
        reading = run.analysis.cpp.reading(callee.function, callee.this if quest.thorough else None, callee.bindings)
        routine = run.analysis.routine(reading)
        crossing = Crossing(run.state, routine, call)
        deepest = MAX_BUNDLE_DEPTH if Held.BUNDLE in crossing.cells.values() else MAX_CALL_DEPTH
        is_readable = quest.depth <= deepest and reading.body.whole
        outcomes = run.analysis.summary(routine, crossing.cells, run.state.phase, quest) if is_readable else None
        if outcomes is None:
            return lend(run, call)
        ways += [(crossing, each) for each in outcomes if each.end != "throw"]
    ways = list({_effect(*way): way for way in reversed(ways)}.values())[::-1]
    if not ways:
        raise PathEndError
    disposing = [outcome for crossing, outcome in ways if _disposes(crossing, outcome, run.state)]
    if not disposing and len({_effect(*way)[1:] for way in ways}) == 1:
        value = ways[0][0].come_back(run, call, ways[0][1].state)
        return value if len(ways) == 1 else None
    crossing, outcome = ways[run.choose(len(ways))]
    if disposing and outcome not in disposing and run.state.phase == "live":
        run.state.weak = not run.quest.watched or run.state.weak
        run.note(call.node.line, f"`{call.name}` neither keeps nor releases it on one of its paths")
        if any(compare("==", _result(outcome), _result(other)) is not False for other in disposing):
            run.doubt(call.node.line, f"`{call.name}` keeps or releases it on some paths only")
    value = resume(run, call, crossing, outcome)
    if 0 < len(disposing) < len(ways):
        run.state.exposed = run.state.exposed or run.state.phase == "released"
        return telling(value)
    return value


def resume(run: Evaluation, call: Invocation, crossing: Crossing, outcome: Outcome) -> Value:
    value = crossing.come_back(run, call, outcome.state)
    if outcome.end == "settled":
        raise PathEndError
    if outcome.end == "throw":
        raise ThrownError
    return value


def telling(value: Value) -> Value:
    return structs.replace(value, telling=True) if isinstance(value, Known) else value or MURKY


def lend(run: Evaluation, call: Invocation) -> Value:
    """Code that cannot be read gets the pointer."""
    step = Step(run.routine.path, call.node.line, f"it is given to `{call.name}`, which may keep or release it")
    if step not in run.state.lent:
        run.state.lent += (step,)
    run.state.exposed = run.state.exposed or run.state.phase == "released"
    return None


def _address(at: Location) -> Value:
    return Held.BLOCK if at == (INSIDE,) else Held.BUNDLE if at[0] == BUNDLED else Address(at)


def _result(outcome: Outcome) -> Value:
    return outcome.state.cells.get((RESULT,))


def _effect(crossing: Crossing, outcome: Outcome) -> tuple[object, ...]:
    state = outcome.state
    holders = frozenset(crossing.outside(at, (RESULT,)) for at in state.holders())
    result = _result(outcome) if isinstance(_result(outcome), Known) else None
    return (
        result,
        state.phase,
        state.release,
        holders,
        bool(state.again),
        bool(state.doubt),
        bool(state.lent),
        state.weak,
    )


def _disposes(crossing: Crossing, outcome: Outcome, before: State) -> bool:
    """Whether the callee releases the block, puts the pointer somewhere new, or gives it to unknown code."""
    fresh = (at for at in outcome.state.holders() if at not in crossing.cells and at[0] not in (RESULT, WATCHED))
    state = outcome.state
    return state.phase != before.phase or bool(state.again or state.lent or any(fresh))
