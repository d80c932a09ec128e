"""Python's global interpreter lock: the C API called without it, and an exit that leaves it as it was not found.

A path counts the times that it has taken the lock, less those that it has given it up.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from msgspec import structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.facts.cpp.spelling import parameters, type_name
from valhalla_audit.flow.cpython import is_called_by_python
from valhalla_audit.flow.graph import Point, Scoped
from valhalla_audit.flow.locks import Locks
from valhalla_audit.flow.paths.confidence import Kind, Reason, unfinished, violation
from valhalla_audit.flow.paths.evaluation import PathEndError
from valhalla_audit.flow.paths.execution import Execution
from valhalla_audit.flow.paths.exploration import End, Exploration, Outcome, Paths, Quest
from valhalla_audit.flow.paths.routines import Routine, lambda_of
from valhalla_audit.flow.paths.state import Event, State
from valhalla_audit.flow.paths.values import NONZERO, RESULT, Known, Value
from valhalla_audit.link.cpp.call_sites import CallSite, call_sites
from valhalla_audit.link.cpp.pointers import named_function
from valhalla_audit.link.cpp.words import any_of, spells
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.condition import conjoin
from valhalla_audit.model.findings import Finding

NOT_HELD = Kind("gil-not-held", "error", "Python's C API is used by a thread that does not hold the GIL.")
NOT_RESTORED = Kind("gil-not-restored", "error", "A function is left with the GIL not as it found it.")

MAX_CALL_DEPTH = 3
MAX_USES = 8  # of a function that may be a callback
MAX_LEVEL = 3  # a loop could add one each round

HELD, FREE = "held", "free"  # the phase says how the lock stood when the routine began

_ABOUT_THE_LOCK = re.compile(r"(?<![a-z])gil|GIL|Gil")


class LockState(State, eq=False):
    level: int = 0
    scoped: tuple[tuple[ir.Declare, int], ...] = ()  # guards with what each did to the level, and objects with 0
    needer: Step | None = None  # what needed the lock, and the line of the routine that led to it
    through: str = ""  # the callee on that line

    @property
    def stage(self) -> object:
        return self.level, self.scoped

    @property
    def is_held(self) -> bool:
        return self.level >= (self.phase == FREE)

    def minds_end_of(self, ending: Sequence[Scoped]) -> bool:
        return super().minds_end_of(ending) or any(local in ending for local, _ in self.scoped)


class LockQuest(Quest[LockState], frozen=True, kw_only=True):
    """`acting` are the names in the routine through which code can run: those of what it calls, and of its objects."""

    locks: Locks
    acting: frozenset[str]

    def execution(
        self, exploration: Exploration[LockState], point: Point, state: LockState, script: list[int]
    ) -> _Execution:
        return _Execution(exploration, point, state, script)

    def words(self, state: LockState) -> set[str] | None:
        return self.locks.words | self.acting if self.coarse or not state.is_held else self.locks.words

    def end(self, exploration: Exploration[LockState], state: LockState, following: Point | None) -> End | None:
        return "settled" if state.needer else None


def _paths(
    follow: Callable[[Routine, LockState, LockQuest], Paths[LockState]],
    routine: Routine,
    start: LockState,
    quest: LockQuest,
) -> Paths[LockState]:
    """Where no branch needs the lock or leaves it moved, there is no need to ask which branches can be taken."""
    paths = follow(routine, start, structs.replace(quest, coarse=True))
    is_calm = paths.is_whole and not any(each.state.needer or each.state.level for each in paths.outcomes)
    return paths if is_calm else follow(routine, start, quest)


class _Execution(Execution[LockState]):
    quest: LockQuest

    def statement(self, node: ir.Statement) -> None:
        if isinstance(node, ir.Evaluate) and isinstance(node.expression, ir.Name):
            self._shift(node.line, node.expression.last)
        elif isinstance(node, ir.Throw) and node.value and not self.state.is_held:
            self.value(node.value)
        super().statement(node)

    def declare(self, local: ir.Declare) -> None:
        locks, state = self.quest.locks, self.state
        made = ir.called_name(local.value) if isinstance(local.value, ir.Call) and "auto" in local.type else ""
        spelled = type_name(local.type)
        name, is_plain = made or spelled.last.name, not spelled.pointers and not spelled.reference
        if is_plain and (change := locks.guard(self.reading, local, name)):
            self._move(local.line, change, f"`{local.name}`")
            state.scoped += ((local, change),)
            return
        if not locks.words.isdisjoint(re.findall(r"\w+", local.type)) or _may_guard(locks, local.type):
            raise PathEndError  # a guard in a smart pointer, or one that is not known
        super().declare(local)
        if is_plain and locks.is_object(spelled.plain) and not local.static:
            if local.value or local.arguments or spelled.last.name != "object":
                self._need(local.line, f"the `{spelled.plain}` `{local.name}` is made")
            if locks.is_touched(self.routine):
                self.state.scoped += ((local, 0),)

    def end(self, scoped: Scoped) -> None:
        for entry in (each for each in self.state.scoped if each[0] is scoped):
            self.state.scoped = tuple(each for each in self.state.scoped if each is not entry)
            if entry[1]:
                self._move(self.point.line, -entry[1], f"the end of `{entry[0].name}`")
            elif not self.routine.mentions("move") and not self.routine.mentions("release"):
                self._need(self.point.line, f"the `{entry[0].type}` `{entry[0].name}` is destroyed")
        super().end(scoped)

    def other(self, node: ir.Expression) -> Value:
        for each in ir.children(node) if not self.quiet and isinstance(node, ir.Braces | ir.New | ir.Delete) else ():
            assert isinstance(each, ir.Expression)
            self.value(each)
        return super().other(node)

    def call(self, node: ir.Call) -> Value:
        locks, name = self.quest.locks, ir.called_name(node)
        if self.quiet:
            return self.pass_by(node)
        if name in locks.tests:
            return Known(int(self.state.is_held))
        if isinstance(node.callee, ir.Name) and self._shift(node.line, name):
            return NONZERO
        if isinstance(node.callee, ir.Member):
            self.value(node.callee.base)
        values = [self.value(each) for each in node.arguments]
        if not self.state.is_held and (needs := locks.needs(self.reading, node)) is not None:
            self._need(node.line, f"`{name or 'an object'}` is called", needs)
        self.forget_arguments(node)
        return self._enter(node, values) if name in locks.wrappers or not self.state.is_held else None

    def _shift(self, line: int, name: str) -> bool:
        change = self.quest.locks.changes.get(name)
        if change and (name not in self.quest.locks.restores or not self.state.is_held):
            self._move(line, change, f"`{name}`")
        return change is not None

    def _move(self, line: int, change: int, by: str) -> None:
        if change < 0 and Reason.ENTRY not in self.state.reasons:
            self._need(line, f"{by} is reached")
        self.state.level += change
        self.note(line, f"{by} {'takes' if change > 0 else 'gives up'} the GIL")
        if abs(self.state.level) > MAX_LEVEL:
            raise PathEndError

    def _need(self, line: int, what: str, reasons: frozenset[Reason] = frozenset()) -> None:
        if not self.state.is_held:
            self.note(line, f"{what} without the GIL")
            self.state.needer = Step(self.routine.path, line, what)
            self.state.reasons |= reasons
            raise PathEndError

    def _enter(self, node: ir.Call, values: list[Value]) -> Value:
        state, locks, name = self.state, self.quest.locks, ir.called_name(node)
        found = self.analysis.definitions(self.reading, node) if self.quest.depth < MAX_CALL_DEPTH else ()
        if len(found) != 1 or not (name in locks.wrappers or locks.may_use_python(found[0])):
            if name in locks.wrappers or _may_guard(locks, name):
                raise PathEndError
            return None
        routine = self.analysis.routine(self.analysis.cpp.reading(found[0]))
        flags = zip(routine.parameters, values, strict=False)
        cells = {
            (each,): Known(v.value, equal=v.equal) for each, v in flags if isinstance(v, Known) and v.value in (0, 1)
        }
        quest = LockQuest(depth=self.quest.depth + 1, locks=locks, acting=locks.acting(routine))
        start = LockState(dict(cells.items()), HELD if state.is_held else FREE)
        outcomes = _paths(self.summary, routine, start, quest).outcomes
        ways = list({_effect(each): each.state for each in reversed(outcomes) if each.end != "throw"}.values())
        # A callee that leaves the lock changed on one odd path is at fault itself.
        ways = ways if name in locks.wrappers else [each for each in ways if not each.level or each.needer]
        if not ways:
            return None
        inner = ways[self.choose(len(ways))]
        if inner.needer or inner.level:
            self.note(node.line, f"`{name}` is called")
            for event in inner.events():
                state.trail = structs.replace(event, previous=state.trail)
            is_open = any(not each.needer for each in ways) if inner.needer else len({w.level for w in ways}) > 1
            state.reasons |= inner.reasons | ({Reason.SOMETIMES} if is_open else set())
        if inner.needer:
            state.needer = Step(self.routine.path, node.line, inner.needer.note)
            state.through = name
            raise PathEndError
        state.level += inner.level
        result = inner.cells.get((RESULT,))
        if len({each.level for each in ways}) > 1 and not isinstance(result, Known):
            self.doubt(node.line, f"`{name}` moves the GIL on some paths only")
        return result if isinstance(result, Known) else None


def _effect(outcome: Outcome[LockState]) -> tuple[object, ...]:
    state = outcome.state
    result = state.cells.get((RESULT,))
    return (True,) if state.needer else (state.level, result if isinstance(result, Known) else None)


def _may_guard(locks: Locks, name: str) -> bool:
    """Whether unread code is called as if it moved the lock. The name only ever ends a path."""
    return name not in locks.tests and "PyGILState" not in name and bool(_ABOUT_THE_LOCK.search(name))


def moves_lock(locks: Locks, function: Function) -> int:
    """What a function that exists to take the lock, or to give it up, does to the level; 0 for any other."""
    routine = locks.analysis.routine(locks.analysis.cpp.reading(function))
    changes = locks.changes_in(routine)
    is_lopsided = len({change for _, change in changes}) == 1 and not any(locks.is_scoped(each) for each, _ in changes)
    return changes[0][1] if is_lopsided and not is_called_by_python(locks.analysis, function) else 0


def check(locks: Locks, function: Function) -> Iterator[Finding]:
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
    """A library calls its callbacks alike: where one takes the lock first, so must another that is handed the same."""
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
    """It is handed another library's pointer and no object, and the tree only ever takes its address."""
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
    paths = _paths(locks.analysis.explore, routine, start, LockQuest(locks=locks, acting=locks.acting(routine)))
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
