"""The GIL checks: which functions and lambdas are followed, whether each starts with the lock, and the findings."""

from __future__ import annotations

from collections.abc import Iterator

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.facts.cpp.spelling import parameters
from valhalla_audit.flow.cpython import is_called_by_python
from valhalla_audit.flow.gil.locks import Locks
from valhalla_audit.flow.gil.machine import FREE, HELD, LockQuery, LockState, paths_through
from valhalla_audit.flow.paths.confidence import Kind, Reason, unfinished, violation
from valhalla_audit.flow.paths.routines import Routine, lambda_of
from valhalla_audit.flow.paths.state import Event
from valhalla_audit.link.cpp.call_sites import CallSite, call_sites
from valhalla_audit.link.cpp.pointers import named_function
from valhalla_audit.link.cpp.words import any_of, spells
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.condition import conjoin
from valhalla_audit.model.findings import Finding

NOT_HELD = Kind("gil-not-held", "error", "Python's C API is used by a thread that does not hold the GIL.")
NOT_RESTORED = Kind("gil-not-restored", "error", "A function is left with the GIL not as it found it.")

MAX_USES = 8  # of a function that may be a callback


def moves_lock(locks: Locks, function: Function) -> int:
    """1 for a function that exists to take the lock, -1 for one that exists to give it up, and 0 for any other."""
    routine = locks.analysis.routine(locks.analysis.cpp.reading(function))
    changes = locks.changes_in(routine)
    is_lopsided = len({change for _, change in changes}) == 1 and not any(locks.is_scoped(each) for each, _ in changes)
    return changes[0][1] if is_lopsided and not is_called_by_python(locks.analysis, function) else 0


def check(locks: Locks, function: Function) -> Iterator[Finding]:
    """The GIL findings of a function, of its lambdas, and of the code that it starts without the lock."""
    analysis = locks.analysis
    reading = analysis.cpp.reading(function)
    for closure in (None, *reading.lambdas):
        routine = analysis.routine(reading, closure)
        if locks.is_touched(routine):
            yield from _check(locks, function, routine, _start(locks, function, routine))
    for call in (node for node in reading.nodes if isinstance(node, ir.Call | ir.Declare)):
        if why := locks.runs_unlocked(call):
            for owner, routine in _callables(locks, function, call):
                start = LockState(phase=FREE, trail=Event(None, function.path, call.line, why))
                yield from _check(locks, owner, routine, start)


def check_callbacks(locks: Locks, path: str) -> Iterator[Finding]:
    """Check the callbacks of a file that do not take the lock, though another of their kind does.

    A library calls its callbacks alike, and those whose first parameters have one type are taken to be of one kind.
    """
    cpp = locks.analysis.cpp
    functions = [each for each in cpp.catalogue.definitions(path) if parameters(each.parameters)]
    taking: dict[str, Function] = {}
    for function in (each for each in functions if spells(cpp, each, any_of(*locks.words))):
        if _start(locks, function, locks.analysis.routine(cpp.reading(function))).phase == FREE:
            taking.setdefault(parameters(function.parameters)[0].type, function)
    for function in functions if taking else ():
        peer = taking.get(parameters(function.parameters)[0].type)
        routine = locks.analysis.routine(cpp.reading(function)) if peer else None
        if (
            peer
            and routine
            and not locks.is_touched(routine)
            and _is_callback(locks, peer)
            and _is_callback(locks, function)
        ):
            trail = Event(None, path, peer.line, f"`{peer.name}`, a callback of the same kind, first takes the GIL")
            yield from _check(
                locks, function, routine, LockState(phase=FREE, reasons=frozenset({Reason.ENTRY}), trail=trail)
            )


def _is_callback(locks: Locks, function: Function) -> bool:
    """Whether a function takes a library's pointer and no Python object, and is only ever used by its address."""
    reading = locks.analysis.cpp.reading(function)
    first = reading.type_of(reading.body.parameters[0])
    if not first or not first.pointers or first.cls or locks.names_object(function.returns + function.parameters):
        return False
    uses = list(call_sites(locks.analysis.cpp, function, MAX_USES))
    return bool(uses) and not any(isinstance(each, CallSite) and each.is_exact for each in uses)


def _start(locks: Locks, function: Function, routine: Routine) -> LockState:
    """A function whose first move is to take the lock expects to be called without it, unless it is handed objects."""
    changes = locks.changes_in(routine)
    is_first = bool(changes) and changes[0][1] > 0 and changes[0][0] not in locks.restores
    types = [each.type for each in routine.parameters] + [function.returns] * (not routine.closure)
    if is_first and not any(map(locks.names_object, types)) and not any(map(routine.mentions, locks.tests)):
        return LockState(phase=FREE, reasons=frozenset({Reason.ENTRY}))
    return LockState(phase=HELD)


def _callables(locks: Locks, function: Function, call: ir.Call | ir.Declare) -> Iterator[tuple[Function, Routine]]:
    cpp = locks.analysis.cpp
    reading = cpp.reading(function)
    for node in map(ir.bare, call.arguments or ()):
        named = node.operand if isinstance(node, ir.Unary) and node.op == "&" else node
        if action := lambda_of(node):
            yield function, locks.analysis.routine(reading, action)
        elif isinstance(named, ir.Name) and not named.local and (selection := named_function(reading, named)):
            found = [each for declared in selection.functions for each in cpp.definitions.of(declared)]
            for each in found if len(found) == 1 and locks.may_use_python(found[0]) else ():
                yield each, locks.analysis.routine(cpp.reading(each))


def _check(locks: Locks, function: Function, routine: Routine, start: LockState) -> Iterator[Finding]:
    paths = paths_through(locks.analysis.explore, routine, start, LockQuery(locks=locks, acting=locks.acting(routine)))
    name, states = locks.analysis.cpp.symbol(function).name, [each.state for each in paths.outcomes]
    unread = set() if routine.reading.body.whole else {Reason.NOT_UNDERSTOOD}
    has_balanced = any(not each.level for each in states)
    is_block = any(word in locks.restores for word, _ in locks.changes_in(routine))
    is_wrapper = not routine.closure and function.name in locks.wrappers
    found: dict[tuple[Kind, int], Finding] = {}
    for state in sorted((each for each in states if not each.doubt), key=lambda each: len(each.reasons)):
        reasons, steps = state.reasons | unread, state.steps()
        if state.needer:
            kind, line, subject = NOT_HELD, state.needer.line, state.needer.note
            message = f"{subject} without the GIL" + f", under the call of `{state.through}`" * bool(state.through)
        elif (
            state.level
            and not is_wrapper
            and (has_balanced or is_block or is_called_by_python(locks.analysis, function))
        ):
            kind, subject = NOT_RESTORED, "taken" if state.level > 0 else "given up"
            line = next((each.line for each in reversed(steps) if each.path == routine.path), routine.block.end_line)
            message = f"the function is left with the GIL still {subject}"
            reasons = (reasons - {Reason.ENTRY}) | (set() if state.abrupt else {Reason.UNDER_CONDITION})
        else:
            continue
        condition = conjoin(locks.analysis.cpp.catalogue.condition(routine.path, line), state.condition)
        at = Step(routine.path, line)
        found.setdefault((kind, line), violation(kind, reasons, message, at, steps, name, subject, condition))
    yield from found.values()
    if not paths.is_whole and not found:
        yield unfinished(NOT_HELD, Step(routine.path, routine.block.line), name)
