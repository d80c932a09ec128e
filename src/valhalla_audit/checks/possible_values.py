"""The named constants, numbers and strings that an expression can hold.

This works backwards from one expression, across functions, to the set of constants that may arrive there.
`flow.values` works forwards through one function, and keeps the operations that make each value.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial

from msgspec import Struct, structs

from valhalla_audit.checks.conditions import simplified
from valhalla_audit.checks.guards import Guard
from valhalla_audit.checks.inspection import CallSite, Inspection
from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.facts.cpp.schema import Trait, Variable
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.flow.graph import Point, build_graph, evaluated
from valhalla_audit.link.cpp import constants
from valhalla_audit.link.cpp.passing import is_const
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.targets import targets
from valhalla_audit.link.cpp.writers import MAX_WRITERS, initialisers, writers
from valhalla_audit.link.cpp.writes import Named, Write, variable_name, writes_in, writes_to
from valhalla_audit.model.anchors import Step

MAX_DEPTH = 6


class PossibleValue(Struct, frozen=True):
    """One thing that an expression may be, written at `origin`. With neither names nor a constant, it is not known.

    `names` are those that it went by, the original last. It is `remote` when it comes from another function, and
    `picked` when a test then lets it through, which may well be tied to the test that chose it there.
    """

    origin: Step
    names: tuple[str, ...] = ()
    constant: constants.Value | None = None
    remote: bool = False
    picked: bool = False

    @property
    def is_known(self) -> bool:
        return bool(self.names) or self.constant is not None

    def equals(self, other: PossibleValue) -> bool | None:
        if self.constant is not None and other.constant is not None:
            return self.constant == other.constant
        return self.names[-1] == other.names[-1] if self.names and other.names else None

    def __str__(self) -> str:
        return self.names[-1] if self.names else repr(self.constant) if self.is_known else self.origin.note


Held = frozenset[PossibleValue]


def values_of(
    inspection: Inspection, reading: Reading, node: ir.Expression, taker: str = "", depth: int = 0
) -> list[PossibleValue]:
    """The values that an expression may have, in order of place.

    They are followed through locals, `?:`, named constants, fields, parameters and results. `taker` is the function
    that a rule says is given the value, and so is not presumed to write it.
    """
    found = _Evaluation(inspection, reading, node, taker, depth).of(node)
    return sorted(found, key=lambda value: (value.origin, str(value), value.names, value.remote, value.picked))


def is_never(inspection: Inspection, reading: Reading, guard: Guard) -> bool:
    """Whether a guard needs a field of `this` to equal a constant that nothing in the tree gives it."""
    test, outcome = simplified(guard.test, guard.outcome)
    if not isinstance(test, ir.Binary) or test.op != ("==" if outcome else "!=") or not isinstance(test.left, ir.Name):
        return False
    fields = reading.find(test.left).variables
    wanted = constants.constant(reading, test.right) if fields and fields[0].has(Trait.MEMBER) else None
    if wanted is None:
        return False
    stored = (constants.constant(at, value) if value else None for at, value in _stores(inspection, fields[0]))
    return all(value not in (None, wanted) for value in stored)


def _stores(
    inspection: Inspection, variable: Variable, taker: str = ""
) -> Iterator[tuple[Reading, ir.Expression | None]]:
    """Everything that a field or a global is initialised with or assigned; None stands for what cannot be followed."""
    cpp = inspection.cpp
    stores = initialisers(cpp, variable)
    yield from stores
    search = writers(cpp, variable, MAX_WRITERS)
    found = [each for each in search.found if _counts(each.write, taker)]
    yield from ((cpp.reading(each.holder), each.write.value if each.is_identified else None) for each in found)
    if search.gaps or not (stores or found):
        yield cpp.reading(variable), None


def _counts(write: Write, taker: str) -> bool:
    is_taken = write.kind == "presume" and isinstance(write.node, ir.Call) and ir.called_name(write.node) == taker
    return write.changes_variable and not (taker and is_taken)


def _limit(reading: Reading, node: ir.Expression) -> int | None:
    """`std::numeric_limits<T>::max()` and `min()`, for the integer types that name their width."""
    callee = node.callee if isinstance(node, ir.Call) else None
    parts = type_name(callee.spelled).parts[-2:] if isinstance(callee, ir.Name) else ()
    if len(parts) < 2 or parts[0].name != "numeric_limits" or len(parts[0].arguments) != 1:
        return None
    written = "".join(parts[0].arguments[0].split())
    same = (n for n in reading.nodes if isinstance(n, ir.Name | ir.Member) and f"decltype({spell(n)})" == written)
    of = next(map(reading.type_of, same), None) or reading.type(parts[0].arguments[0])
    sized = re.fullmatch(r"(u?)int(8|16|32|64)_t", of.last)
    if not sized:
        return None
    span = 1 << (int(sized[2]) - (not sized[1]))
    return {"max": span - 1, "min": 0 if sized[1] else -span}.get(parts[1].name)


def _is_local(local: ir.Declare, variable: Named) -> bool:
    return isinstance(variable, ir.Name) and variable.local is local


def _unknown(path: str, line: int, what: str) -> Held:
    return frozenset({PossibleValue(Step(path, line, what))})


def _remote(values: Sequence[PossibleValue]) -> Held:
    return frozenset(structs.replace(value, remote=True) for value in values)


class _Evaluation:
    """The values of one expression. The tests that it stands under rule out the branches that disagree with them."""

    def __init__(self, inspection: Inspection, reading: Reading, at: ir.Node, taker: str, depth: int) -> None:
        self._taker = taker
        self._inspection = inspection
        self._reading = reading
        self._guards = inspection.guards(reading)
        self._at = at
        self._depth = depth
        self._followed: dict[ir.Declare, Held] = {}
        self._settled = cache(self._settle)

    def of(self, node: ir.Expression) -> Held:
        node, reading = ir.bare(node), self._reading
        origin = Step(reading.body.path, node.line, spell(node))
        if self._depth > MAX_DEPTH:
            return frozenset({PossibleValue(origin)})
        match node:
            case ir.Conditional():
                return self._choice(node)
            case ir.Braces(items=(only,)):
                return self.of(only)
            case ir.Name(local=ir.Declare() as local):
                return self._followed[local] if local in self._followed else self._local(local, node)
            case ir.Name() | ir.Member() if variables := reading.find(node).variables:
                return self._picked(node, self._variable(node, variables[0], origin))
            case ir.Name() if not node.last.endswith("_") and not node.last.startswith(("m_", "g_")):
                return frozenset({PossibleValue(origin, (node.text,), constants.constant(reading, node))})
        value = constants.constant(reading, node)
        value = _limit(reading, node) if value is None else value
        if value is None and isinstance(node, ir.Call) and (results := self._results(node)):
            return self._picked(node, results)
        return frozenset({PossibleValue(origin, (), value)})

    def _elsewhere(self, reading: Reading, node: ir.Expression) -> list[PossibleValue]:
        return values_of(self._inspection, reading, node, self._taker, self._depth + 2)

    def _picked(self, node: ir.Expression, held: Held) -> Held:
        if set(self._guards.of(node)) <= set(self._guards.of(self._at)):
            return held
        return frozenset(structs.replace(value, picked=value.remote) for value in held)

    def _variable(self, node: ir.Expression, variable: Variable, origin: Step) -> Held:
        is_field = variable.has(Trait.MEMBER) and not variable.has(Trait.STATIC)
        held: list[PossibleValue] = []
        for at, stored in _stores(self._inspection, variable, self._taker):
            unknown = _unknown(variable.path, variable.line, variable.name)
            held += self._elsewhere(at, stored) if stored else unknown
        if type_name(variable.type).const and not is_field:
            return frozenset(PossibleValue(origin, (variable.name, *value.names), value.constant) for value in held)
        # Another object's field may have been filled by braces, or from a file.
        return _remote(held) | (
            {PossibleValue(origin)} if isinstance(node, ir.Member) and spell(node.base) != "this" else set()
        )

    def _results(self, call: ir.Call) -> Held:
        found = targets(self._reading, self._reading.select(call))
        results: list[PossibleValue] = []
        for callee in found.callees if not found.reason else ():
            inner = self._reading.cpp.reading(callee.function)
            for node in ir.walk(inner.body.block, lambdas=False):
                if isinstance(node, ir.Return) and node.value:
                    results += self._elsewhere(inner, node.value)
        return _remote(results)

    def _arguments(self, parameter: ir.Declare) -> Held:
        body = self._reading.body
        function = self._reading.cpp.function_at(body.path, body.block.line) if parameter in body.parameters else None
        unknown, position = _unknown(body.path, parameter.line, parameter.name), parameter.parameter or 0
        found: list[PossibleValue] = []
        for call in self._inspection.callers(function) if function else ():
            if isinstance(call, CallSite) and position < len(call.use.arguments):
                found += self._elsewhere(call.use.reading, call.use.arguments[position])
            else:
                found += unknown
        return _remote(found) or unknown

    def _choice(self, node: ir.Conditional) -> Held:
        before, found = dict(self._followed), frozenset[PossibleValue]()
        for outcome, branch in ((True, node.then), (False, node.otherwise)):
            narrowed = {local: self._given(node.test, outcome, local, held) for local, held in before.items()}
            if None not in narrowed.values() and self._given(node.test, outcome, None, frozenset()) is not None:
                self._followed = {local: held or frozenset() for local, held in narrowed.items()}
                found |= self.of(branch)
        self._followed = before
        return found

    def _local(self, local: ir.Declare, use: ir.Name) -> Held:
        """Carry the local's values along the control flow, as far as the use."""
        is_alias = type_name(local.type).reference
        if local.value and local.parameter is None and (is_alias or is_const(self._reading, use)):
            return self.of(local.value)
        lambdas = (parent for parent, _ in self._guards.ancestors(local) if isinstance(parent, ir.Lambda))
        graph = build_graph(next((each.body for each in lambdas), self._reading.body.block))
        around = {use, *(parent for parent, _ in self._guards.ancestors(use))}
        states = {graph.entry: self._arguments(local) if local.parameter is not None else frozenset[PossibleValue]()}
        pending, outer = [graph.entry], self._followed
        self._depth += 1
        while pending:
            point = pending.pop()
            for following, held in self._after(point, local, states[point], outer):
                if following not in states or not held <= states[following]:
                    states[following] = states.get(following, held) | held
                    pending.append(following)
        self._depth, self._followed = self._depth - 1, outer
        found = frozenset[PossibleValue]().union(
            *(held for point, held in states.items() if evaluated(point) in around)
        )
        return found or _unknown(self._reading.body.path, local.line, local.name)

    def _after(
        self, point: Point, local: ir.Declare, held: Held, outer: dict[ir.Declare, Held]
    ) -> Iterator[tuple[Point, Held]]:
        code = evaluated(point)
        for write in writes_in(self._reading, code, partial(_is_local, local)) if code else ():
            if not _counts(write, self._taker):
                continue
            self._followed, node = {**outer, local: held}, write.node
            new = self.of(write.value) if write.value else _unknown(self._reading.body.path, node.line, local.name)
            is_certain = write.sure and (node is code or (isinstance(code, ir.Evaluate) and node is code.expression))
            held = new if is_certain else held | new
        for slot, following in enumerate((*point.next, *point.handlers)):
            is_test = point.kind == "test" and slot < 2 and isinstance(code, ir.Expression)
            narrowed = (
                self._given(code, slot == 0, local, held) if is_test and isinstance(code, ir.Expression) else held
            )
            if narrowed is not None:
                yield following, narrowed

    def _given(self, test: ir.Expression, outcome: bool, local: ir.Declare | None, held: Held | None) -> Held | None:
        """What is left of a local's values when a test has this outcome; None when it cannot."""
        if held is None:
            return None
        test, outcome = simplified(test, outcome)
        if isinstance(test, ir.Binary) and test.op in ("&&", "||"):
            goes_on = test.op == "&&"
            by_right = self._given(test.right, outcome, local, self._given(test.left, goes_on, local, held))
            by_left = self._given(test.left, outcome, local, held) if outcome != goes_on else None
            return by_right if by_left is None else by_left | (by_right or frozenset())
        if self._settled().get(spell(test), outcome) != outcome:
            return None
        if local and held and isinstance(test, ir.Binary) and test.op in ("==", "!="):
            for one, other in ((test.left, test.right), (test.right, test.left)):
                if (
                    isinstance(one := ir.bare(one), ir.Name)
                    and one.local is local
                    and len(fixed := self.of(other)) == 1
                ):
                    (wanted,), is_equal = fixed, outcome == (test.op == "==")
                    return frozenset(value for value in held if value.equals(wanted) in (None, is_equal)) or None
        return held

    def _settle(self) -> dict[str, bool]:
        """The outcomes of the simple tests above the expression whose names this function never assigns."""
        pending = [(guard.test, guard.outcome) for guard in self._guards.of(self._at)]
        settled = {}
        while pending:
            test, outcome = simplified(*pending.pop())
            if isinstance(test, ir.Binary) and test.op == ("&&" if outcome else "||"):
                pending += [(test.left, outcome), (test.right, outcome)]
            elif not any(self._is_changed(part) for part in ir.walk(test) if isinstance(part, ir.Name | ir.Member)):
                settled[spell(test)] = outcome
        return settled

    def _is_changed(self, variable: Named) -> bool:
        local = variable.local if isinstance(variable, ir.Name) else None
        found = writes_to(self._reading, local or variable_name(variable))
        return any(each.kind != "initialise" and _counts(each, self._taker) for each in found)
