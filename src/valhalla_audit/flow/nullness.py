"""Null dereferences: a call fails and gives null, and some path dereferences the result.

    p = malloc(n);
    p[0] = 0;

The pointer that the engine follows, `Held.BLOCK`, is here that null.
"""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.flow.cpython import TYPE_TESTS, runs_once
from valhalla_audit.flow.graph import Point
from valhalla_audit.flow.paths.analysis import Analysis
from valhalla_audit.flow.paths.confidence import Kind, Reason, holding, unfinished, violation
from valhalla_audit.flow.paths.errors import asked_error
from valhalla_audit.flow.paths.evaluation import PathEndError
from valhalla_audit.flow.paths.execution import Execution
from valhalla_audit.flow.paths.exploration import End, Exploration, ExploredPaths, PathQuery
from valhalla_audit.flow.paths.routines import Routine
from valhalla_audit.flow.paths.state import State
from valhalla_audit.flow.paths.values import (
    NONZERO,
    RAISED,
    UNKNOWN_STATUS,
    ZERO,
    Address,
    Held,
    Location,
    Value,
    name_of,
)
from valhalla_audit.flow.sources import is_null, local_of, sources_of
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.condition import conjoin
from valhalla_audit.model.findings import Finding
from valhalla_audit.templates.allocators import Failure

NULL_DEREFERENCE = Kind("memory-null-dereference", "warning", "What a call gives is dereferenced, and may be null.")

MAX_WRAPPERS = 4  # deep, down to the call that fails
MAX_CALL_DEPTH = 2  # into the functions that are given the null

# The phases. Once the code has seen that it is null, only what is sure to follow, or what it jumps to, counts.
UNTESTED, TESTED, JUMPED = "untested", "tested", "jumped"


class NullState(State, eq=False):
    crash: int = 0  # the line of the dereference


class NullQuery(PathQuery[NullState], frozen=True, kw_only=True):
    def execution(
        self, exploration: Exploration[NullState], point: Point, state: NullState, script: list[int]
    ) -> _Execution:
        return _Execution(exploration, point, state, script)

    def end(self, exploration: Exploration[NullState], state: NullState, following: Point | None) -> End | None:
        """A path that has seen the failure is followed to its exit, to learn what the function then returns."""
        if state.crash:
            return "settled"
        is_used = following and any(exploration.routine.is_wanted(at, following) for at in state.holders())
        is_failing = state.phase != UNTESTED and state.abrupt
        return "lost" if following and state.phase and not (is_used or is_failing) else None


class _Execution(Execution[NullState]):
    def way(self, point: Point) -> int:
        if point.jumps and self.state.phase == TESTED:
            self.state.phase = JUMPED
            self.state.reasons -= {Reason.MAY_NOT_RETURN}
        elif isinstance(point.node, ir.Evaluate) and isinstance(point.node.expression, ir.Name):
            self._pass_unlisted()  # a macro from outside the tree
        return super().way(point)

    def declare(self, local: ir.Declare) -> None:
        if not self.state.phase and local in self.query.origins:
            self.state.phase, self.state.reasons = TESTED, frozenset({Reason.UNDER_CONDITION})
            self.note(local.line, f"`{local.name}` starts as null")
            self.state.write((self.routine.twin(local),), Held.BLOCK)
        else:
            super().declare(local)

    def decide(self, op: str, left: Value, right: Value) -> bool | None:
        if Held.BLOCK in (left, right) and self.state.phase == UNTESTED:
            self.state.phase, self.state.abrupt = TESTED, True
            self.note(self.point.line, "it is found to be null")
        return super().decide(op, *(ZERO if each is Held.BLOCK else each for each in (left, right)))

    def dereference(self, pointer: ir.Expression) -> None:
        self._crash(pointer.line, "{} is dereferenced", pointer)

    def _crash(self, line: int, note: str, about: ir.Expression | None = None) -> None:
        state = self.state
        is_unclear = state.phase == TESTED and (not state.abrupt or Reason.MAY_NOT_RETURN in state.reasons)
        is_unclear = is_unclear or (
            len(state.events()) == 1 and self.routine.has_rival_macro(line) and state.events()[0].line == line
        )
        if not is_unclear and not state.doubt:
            self.note(line, note, about)
            state.crash = line
        raise PathEndError

    def other(self, node: ir.Expression) -> Value:
        if not self.quiet and isinstance(node, ir.Lambda | ir.Braces | ir.New):
            raise PathEndError
        return super().other(node)

    def construct(self, local: ir.Declare, given: tuple[ir.Expression, ...]) -> Value:
        raise PathEndError  # an object that is built from it may be tested in its stead

    def initialise(self, at: Location, target: ir.Expression, value: Value) -> None:
        of = self.reading.type_of(target) if value is Held.BLOCK else None
        is_object = of is not None and not of.pointers and (of.cls or of.arguments or "::" in of.name)
        super().initialise(at, target, None if is_object else value)

    def call(self, node: ir.Call) -> Value:
        state, name = self.state, ir.called_name(node)
        if not state.phase and node in self.query.origins:
            state.phase, state.cells[RAISED,] = UNTESTED, NONZERO
            self.note(node.line, "{} fails, and gives null", node)
            return Held.BLOCK
        if not self.quiet and name == "assert":
            raise PathEndError
        if not self.quiet and isinstance(node.callee, ir.Member):
            self.place(node.callee)
        values = [] if self.quiet else [self.value(each) for each in node.arguments]
        for value in values:
            if isinstance(value, Address):
                self.state.forget(value.location)
        if any(isinstance(each, Held) for each in values):
            return self._given(node, values)
        if state.phase and not self.outside.is_listed(name):
            return self._unlisted(node)
        return self.pass_by(node)

    def _unlisted(self, node: ir.Call) -> Value:
        """A call that no template lists may end the process, or fill a pointer that it can reach."""
        state = self.state
        written = {each.local for each in self.writes(node, {name_of(at[0]) for at in state.holders()})}
        for at in state.holders():
            if at[0] in written or len(at) > 1 or not isinstance(at[0], ir.Declare):
                del state.cells[at]
        if state.phase == UNTESTED:
            if answer := asked_error(self, node):
                state.phase, state.abrupt = TESTED, True
            elif (
                isinstance(node.callee, ir.Name)
                and not node.arguments
                and not self.analysis.definitions(self.reading, node)
            ):
                state.reasons |= {Reason.MAY_NOT_RETURN}
            return answer or self.pass_by(node)
        found = self.analysis.definitions(self.reading, node)
        # What a function returns at once after a failure, from nothing but constants, is its way of failing.
        is_error = isinstance(self.point.node, ir.Return) and all(isinstance(a, ir.Constant) for a in node.arguments)
        if all(_gives_only_null(self.analysis, each) for each in found) if found else is_error:
            return ZERO
        if self.analysis.may_return(self.reading, node) is False:
            raise PathEndError
        self._pass_unlisted()
        return self.pass_by(node)

    def _pass_unlisted(self) -> None:
        if self.state.phase == TESTED:
            self.state.reasons |= {Reason.MAY_NOT_RETURN}

    def _given(self, node: ir.Call, values: list[Value]) -> Value:
        outside, name = self.outside, ir.called_name(node)
        table = outside.nonnull.of(self.reading, node)
        for position in table.arguments if table else ():
            if position < len(values) and values[position] is Held.BLOCK:
                self._crash(node.line, f"{{}} is given to `{name}`, which dereferences it", node.arguments[position])
        if outside.is_listed(name) and isinstance(node.callee, ir.Name):
            releaser = outside.releasers.of(self.reading, node)
            if releaser and releaser.replaces is not None and releaser.replaces < len(values):
                self.store(self.place(node.arguments[0]), values[releaser.replaces], node.line)
            return UNKNOWN_STATUS  # it may fail for the null, and the code may test that
        for function in self.analysis.definitions(self.reading, node)[:1] if self.query.depth < MAX_CALL_DEPTH else ():
            routine = self.analysis.routine(self.analysis.cpp.reading(function))
            given = zip(routine.parameters, values, strict=False)
            start = NullState({(each,): value for each, value in given if value is Held.BLOCK}, UNTESTED)
            outcomes = self.summary(routine, start, NullQuery(depth=self.query.depth + 1)).outcomes
            if outcomes and all(each.state.crash for each in outcomes):
                self.note(node.line, f"it is given to `{name}`")
                inner = outcomes[0].state.trail
                assert inner is not None
                self.state.trail = structs.replace(inner, previous=self.state.trail)
                self._crash(node.line, f"`{name}` does not test it")
        raise PathEndError


def check(analysis: Analysis, function: Function) -> Iterator[Finding]:
    """The null dereferences of one function, and an `unknown` for each search that met a limit."""
    reading, seen = analysis.cpp.reading(function), set[int]()
    for node, failure in _origins(analysis, reading):
        paths = _paths(analysis, reading, node)
        states = (each.state for each in paths.outcomes)
        crashes = [each for each in states if each.crash and (failure or each.phase == JUMPED)]
        state = min(crashes, key=lambda each: (len(each.reasons), each.crash), default=None)
        if state and (failure or state.crash not in seen):
            seen.add(state.crash)
            yield _finding(analysis, function, node, failure, state)
        elif not state and not paths.is_whole:
            yield unfinished(NULL_DEREFERENCE, Step(function.path, node.line), analysis.cpp.symbol(function).name)


def _finding(
    analysis: Analysis, function: Function, node: ir.Call | ir.Declare, failure: Failure | None, state: NullState
) -> Finding:
    """The finding for one crash. It is surer if the code tests for the null, which shows that the null can occur."""
    reading, is_untested = analysis.cpp.reading(function), state.phase == UNTESTED
    if isinstance(node, ir.Declare):
        subject, what, is_listed = node.name, f"`{node.name}` is still null", False
    else:
        name = ir.called_name(node)
        subject, what, is_listed = spell(node, 3), f"`{name}` may give null", analysis.outside.is_listed(name)
    conditions = {
        Reason.EXHAUSTION: is_untested and failure == "memory",
        Reason.ABSENCE: is_untested and failure == "absence",
        Reason.WRAPPED: is_untested and not is_listed,
        Reason.UNDER_CONDITION: _is_type_tested(analysis, reading, node) if is_untested else not state.abrupt,
        Reason.NOT_UNDERSTOOD: not reading.body.whole,
        Reason.RUNS_ONCE: runs_once(analysis, function),
    }
    return violation(
        NULL_DEREFERENCE,
        state.reasons | holding(conditions),
        f"{what}, and line {state.crash} dereferences it",
        Step(function.path, node.line),
        state.steps(),
        analysis.cpp.symbol(function).name,
        subject,
        conjoin(reading.condition(node), state.condition),
    )


def _origins(analysis: Analysis, reading: Reading) -> Iterator[tuple[ir.Call | ir.Declare, Failure | None]]:
    """The calls that can fail, each with when it does.

    A local whose reference is dropped without a test also starts at its null initialiser, and at each call to fill it.
    """
    sources = sources_of(analysis, reading)
    allows = analysis.cpp.catalogue.configuration.allows
    kept = {
        ir.bare(value) for local, values in sources.assigned.items() for value in values if "auto" not in local.type
    }
    kept.update(map(ir.bare, sources.stored))
    dropping = (each for each in sources.calls if each.arguments and _drops(analysis, reading, each))
    dropped = [local for local in dict.fromkeys(local_of(each.arguments[0]) for each in dropping) if local]
    filling = {ir.bare(value) for local in dropped for value in sources.assigned.get(local, ())}
    returned = set(map(ir.bare, sources.results))
    for call in (each for each in sources.calls if each not in returned and allows(reading.condition(each))):
        failure = failure_of(analysis, reading, call, MAX_WRAPPERS if call in kept else 0)
        if failure != "never" or call in filling:
            yield call, None if failure == "never" else failure
    for local in dropped:
        if local.value and is_null(ir.bare(local.value)) and not local.static and allows(reading.condition(local)):
            yield local, None


def _is_type_tested(analysis: Analysis, reading: Reading, call: ir.Call | ir.Declare) -> bool:
    """A conversion seldom refuses an object whose type has been tested."""
    given = local_of(call.arguments[0]) if call.arguments else None
    tests = (each for each in sources_of(analysis, reading).calls if ir.called_name(each).endswith(TYPE_TESTS))
    return given is not None and any(given in map(local_of, each.arguments) for each in tests)


def _drops(analysis: Analysis, reading: Reading, call: ir.Call) -> bool:
    releaser = analysis.outside.releasers.of(reading, call)
    is_drop = releaser is not None and not releaser.later and releaser.family in analysis.outside.counted
    return is_drop and analysis.outside.nonnull.of(reading, call) is not None


@memoised("fact", None)
def _paths(analysis: Analysis, reading: Reading, origin: ir.Call | ir.Declare) -> ExploredPaths[NullState]:
    """What came before a call does not change what becomes of its null."""
    routine: Routine = analysis.routine(reading)
    at = None if isinstance(origin, ir.Declare) else routine.points_with([origin])
    return analysis.explore(routine, NullState(), NullQuery(origins=(origin,)), at)


def failure_of(analysis: Analysis, reading: Reading, call: ir.Call, levels: int) -> Failure:
    """When a call gives null. `levels` bounds the functions of the tree that are read to learn it."""
    outside = analysis.outside
    if table := outside.allocators.of(reading, call) or outside.accessors.of(reading, call):
        return table.fails
    if not levels or not isinstance(call.callee, ir.Name) or outside.is_listed(call.callee.last):
        return "never"
    result = reading.select(call).result
    found = analysis.definitions(reading, call) if result and result.pointers else ()
    failures = [_failure_inside(analysis, each, levels - 1) for each in found]
    return failures[0] if failures and "never" not in failures else "never"


@memoised("fact", "never")
def _failure_inside(analysis: Analysis, function: Function, levels: int) -> Failure:
    """A function fails when it passes a failure on as null. One that only looks something up does not count."""
    reading = analysis.cpp.reading(function)
    sources, result = sources_of(analysis, reading), analysis.routine(reading).result
    for call in (each for each in sources.of(sources.results) if isinstance(each, ir.Call)):
        failure = failure_of(analysis, reading, call, levels)
        outcomes = _paths(analysis, reading, call).outcomes if failure in ("memory", "input") else []
        if any(each.end == "return" and each.state.cells.get(result) in (Held.BLOCK, ZERO) for each in outcomes):
            return failure
    return "never"


@memoised("fact", False)
def _gives_only_null(analysis: Analysis, function: Function) -> bool:
    """Whether a function always returns null, as a helper does that sets an error."""
    results = sources_of(analysis, analysis.cpp.reading(function)).results if "*" in function.returns else []
    return bool(results) and all(is_null(ir.bare(each)) for each in results)
