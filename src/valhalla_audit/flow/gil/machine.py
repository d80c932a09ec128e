"""The GIL along one path, as a client of the path engine."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from msgspec import structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.flow.gil.locks import Locks
from valhalla_audit.flow.graph import Point, Scoped
from valhalla_audit.flow.paths.confidence import Reason
from valhalla_audit.flow.paths.evaluation import PathEndError
from valhalla_audit.flow.paths.execution import Execution
from valhalla_audit.flow.paths.exploration import End, Exploration, ExploredPaths, PathEnd, PathQuery
from valhalla_audit.flow.paths.routines import Routine
from valhalla_audit.flow.paths.state import State
from valhalla_audit.flow.paths.values import NONZERO, RESULT, Known, Value
from valhalla_audit.model.anchors import Step

MAX_CALL_DEPTH = 3
MAX_LEVEL = 3  # a loop could add one each round

HELD, FREE = "held", "free"  # the phase says how the lock stood when the routine began

_ABOUT_THE_LOCK = re.compile(r"(?<![a-z])gil|GIL|Gil")


class LockState(State, eq=False):
    """How the lock stands on a path. `level` counts the times that it was taken, less those that it was given up."""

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


class LockQuery(PathQuery[LockState], frozen=True, kw_only=True):
    """Asks whether a path needs the lock without holding it. `acting` is from `Locks.acting`."""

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


def paths_through(
    follow: Callable[[Routine, LockState, LockQuery], ExploredPaths[LockState]],
    routine: Routine,
    start: LockState,
    query: LockQuery,
) -> ExploredPaths[LockState]:
    """Explore a routine: coarsely first, and exactly only if some path then needs the lock or leaves it changed."""
    paths = follow(routine, start, structs.replace(query, coarse=True))
    is_calm = paths.is_whole and not any(each.state.needer or each.state.level for each in paths.outcomes)
    return paths if is_calm else follow(routine, start, query)


class _Execution(Execution[LockState]):
    query: LockQuery

    def statement(self, node: ir.Statement) -> None:
        if isinstance(node, ir.Evaluate) and isinstance(node.expression, ir.Name):
            self._shift(node.line, node.expression.last)
        elif isinstance(node, ir.Throw) and node.value and not self.state.is_held:
            self.value(node.value)
        super().statement(node)

    def declare(self, local: ir.Declare) -> None:
        locks, state = self.query.locks, self.state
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
        locks, name = self.query.locks, ir.called_name(node)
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
        change = self.query.locks.changes.get(name)
        if change and (name not in self.query.locks.restores or not self.state.is_held):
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
        state, locks, name = self.state, self.query.locks, ir.called_name(node)
        found = self.analysis.definitions(self.reading, node) if self.query.depth < MAX_CALL_DEPTH else ()
        if len(found) != 1 or not (name in locks.wrappers or locks.may_use_python(found[0])):
            if name in locks.wrappers or _may_guard(locks, name):
                raise PathEndError
            return None
        routine = self.analysis.routine(self.analysis.cpp.reading(found[0]))
        flags = zip(routine.parameters, values, strict=False)
        cells = {
            (each,): Known(v.value, equal=v.equal) for each, v in flags if isinstance(v, Known) and v.value in (0, 1)
        }
        query = LockQuery(depth=self.query.depth + 1, locks=locks, acting=locks.acting(routine))
        start = LockState(dict(cells.items()), HELD if state.is_held else FREE)
        outcomes = paths_through(self.summary, routine, start, query).outcomes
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


def _effect(outcome: PathEnd[LockState]) -> tuple[object, ...]:
    state = outcome.state
    result = state.cells.get((RESULT,))
    return (True,) if state.needer else (state.level, result if isinstance(result, Known) else None)


def _may_guard(locks: Locks, name: str) -> bool:
    """Whether unread code is called as if it moved the lock. The name only ever ends a path."""
    return name not in locks.tests and "PyGILState" not in name and bool(_ABOUT_THE_LOCK.search(name))
