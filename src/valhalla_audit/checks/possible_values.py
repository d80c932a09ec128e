"""The named constants, numbers and strings that an expression can hold.

This works backwards from one expression, across functions, to the set of constants that may arrive there.
`flow.values` works forwards through one function, and keeps the operations that make each value.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache

from msgspec import Struct, structs

from valhalla_audit.checks.conditions import simplified
from valhalla_audit.checks.guards import Guard
from valhalla_audit.checks.inspection import Inspection
from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.facts.cpp.schema import Trait, Variable
from valhalla_audit.facts.cpp.spelling import parameters, type_name
from valhalla_audit.flow.graph import Point, build_graph, evaluated
from valhalla_audit.link.cpp import constants
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.targets import targets
from valhalla_audit.model.anchors import Step

MAX_DEPTH = 6
MAX_WRITING_FILES = 40


class Value(Struct, frozen=True):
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

    def equals(self, other: Value) -> bool | None:
        if self.constant is not None and other.constant is not None:
            return self.constant == other.constant
        return self.names[-1] == other.names[-1] if self.names and other.names else None

    def __str__(self) -> str:
        return self.names[-1] if self.names else repr(self.constant) if self.is_known else self.origin.note


Held = frozenset[Value]


def values_of(inspection: Inspection, reading: Reading, node: ir.Expression, depth: int = 0) -> list[Value]:
    """Through locals, `?:`, named constants, fields, parameters and results. In order of place."""
    found = _Evaluation(inspection, reading, node, depth).of(node)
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


def _stores(inspection: Inspection, variable: Variable) -> Iterator[tuple[Reading, ir.Expression | None]]:
    """Everything that a field or a global is initialised with or assigned; None stands for what cannot be followed."""
    cpp = inspection.cpp
    stores = [(cpp.reading(each), cpp.reading(each).body.value) for each in cpp.definitions.of_variable(variable)]
    yield from stores
    if stores and type_name(variable.type).const and not type_name(variable.type).pointers:
        return
    paths = [path for path in cpp.catalogue.mentioning(variable.name) if cpp.includes.sees(path, variable.path)]
    is_stored = bool(stores)
    for path in paths[:MAX_WRITING_FILES]:
        for function in cpp.catalogue.definitions(path):
            for value in (
                _writes(cpp.reading(function), variable) if cpp.bodies.mentions(function, variable.name) else ()
            ):
                is_stored = True
                yield cpp.reading(function), value
    if len(paths) > MAX_WRITING_FILES or not is_stored:
        yield cpp.reading(variable), None


def _writes(reading: Reading, variable: Variable) -> Iterator[ir.Expression | None]:
    """What a body stores in a variable; None for a change that cannot be followed."""

    def is_it(node: ir.Expression) -> bool:
        if isinstance(node, ir.Member) and node.name == variable.name and reading.receiver(node) is None:
            return True
        is_named = getattr(node, "name", None) == variable.name or getattr(node, "last", None) == variable.name
        return is_named and variable in reading.find(node).variables

    for node in reading.nodes:
        if isinstance(node, ir.Initialise) and is_it(ir.Name(node.line, node.name, node.name)):
            yield node.arguments[0] if len(node.arguments) == 1 else None
        yield from (value for target, value in _changes(reading, node) if is_it(target))


def _changes(reading: Reading, node: ir.Node) -> Iterator[tuple[ir.Expression, ir.Expression | None]]:
    """What one node assigns, or lets other code assign, each with the new value where that is known."""
    match node:
        case ir.Assign():
            yield node.target, node.value if node.op == "=" else None
        case ir.Unary(op="++" | "--" | "&"):
            yield node.operand, None
        case ir.Binary(op=">>"):
            yield node.right, None
        case ir.Declare(value=ir.Expression() as value) if _is_open_reference(node.type):
            yield value, None
        case ir.Call() if any(isinstance(each, ir.Name | ir.Member) for each in node.arguments):
            for function in reading.select(node).functions[:1]:
                pairs = zip(node.arguments, parameters(function.parameters), strict=False)
                yield from ((given, None) for given, taken in pairs if _is_open_reference(taken.type))


def _is_open_reference(spelled: str) -> bool:
    return type_name(spelled).reference and not type_name(spelled).const and not spelled.endswith("&&")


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


def _unknown(path: str, line: int, what: str) -> Held:
    return frozenset({Value(Step(path, line, what))})


def _remote(values: Sequence[Value]) -> Held:
    return frozenset(structs.replace(value, remote=True) for value in values)


class _Evaluation:
    """The values of one expression. The tests that it stands under rule out the branches that disagree with them."""

    def __init__(self, inspection: Inspection, reading: Reading, at: ir.Node, depth: int) -> None:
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
            return frozenset({Value(origin)})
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
                return frozenset({Value(origin, (node.text,), constants.constant(reading, node))})
        value = constants.constant(reading, node)
        value = _limit(reading, node) if value is None else value
        if value is None and isinstance(node, ir.Call) and (results := self._results(node)):
            return self._picked(node, results)
        return frozenset({Value(origin, (), value)})

    def _picked(self, node: ir.Expression, held: Held) -> Held:
        if set(self._guards.of(node)) <= set(self._guards.of(self._at)):
            return held
        return frozenset(structs.replace(value, picked=value.remote) for value in held)

    def _variable(self, node: ir.Expression, variable: Variable, origin: Step) -> Held:
        is_field = variable.has(Trait.MEMBER) and not variable.has(Trait.STATIC)
        held: list[Value] = []
        for at, stored in _stores(self._inspection, variable):
            unknown = _unknown(variable.path, variable.line, variable.name)
            held += values_of(self._inspection, at, stored, self._depth + 2) if stored else unknown
        if type_name(variable.type).const and not is_field:
            return frozenset(Value(origin, (variable.name, *value.names), value.constant) for value in held)
        # Another object's field may have been filled by braces, or from a file.
        return _remote(held) | (
            {Value(origin)} if isinstance(node, ir.Member) and spell(node.base) != "this" else set()
        )

    def _results(self, call: ir.Call) -> Held:
        found = targets(self._reading, self._reading.select(call))
        results: list[Value] = []
        for callee in found.callees if not found.reason else ():
            inner = self._reading.cpp.reading(callee.function)
            for node in ir.walk(inner.body.block, lambdas=False):
                if isinstance(node, ir.Return) and node.value:
                    results += values_of(self._inspection, inner, node.value, self._depth + 2)
        return _remote(results)

    def _arguments(self, parameter: ir.Declare) -> Held:
        body = self._reading.body
        function = self._reading.cpp.function_at(body.path, body.block.line) if parameter in body.parameters else None
        unknown, position = _unknown(body.path, parameter.line, parameter.name), parameter.parameter or 0
        found: list[Value] = []
        for call in self._inspection.callers(function) if function else ():
            if call and position < len(call.use.arguments):
                found += values_of(self._inspection, call.use.reading, call.use.arguments[position], self._depth + 2)
            else:
                found += unknown
        return _remote(found) or unknown

    def _choice(self, node: ir.Conditional) -> Held:
        before, found = dict(self._followed), frozenset[Value]()
        for outcome, branch in ((True, node.then), (False, node.otherwise)):
            narrowed = {local: self._given(node.test, outcome, local, held) for local, held in before.items()}
            if None not in narrowed.values() and self._given(node.test, outcome, None, frozenset()) is not None:
                self._followed = {local: held or frozenset() for local, held in narrowed.items()}
                found |= self.of(branch)
        self._followed = before
        return found

    def _local(self, local: ir.Declare, use: ir.Name) -> Held:
        """Carry the local's values along the control flow, as far as the use."""
        if local.value and local.parameter is None and type_name(local.type).const:
            return self.of(local.value)
        lambdas = (parent for parent, _ in self._guards.ancestry(local) if isinstance(parent, ir.Lambda))
        graph = build_graph(next((each.body for each in lambdas), self._reading.body.block))
        around = {use, *(parent for parent, _ in self._guards.ancestry(use))}
        states = {graph.entry: self._arguments(local) if local.parameter is not None else frozenset[Value]()}
        pending, outer = [graph.entry], self._followed
        self._depth += 1
        while pending:
            point = pending.pop()
            for following, held in self._after(point, local, states[point], outer):
                if following not in states or not held <= states[following]:
                    states[following] = states.get(following, held) | held
                    pending.append(following)
        self._depth, self._followed = self._depth - 1, outer
        found = frozenset[Value]().union(*(held for point, held in states.items() if evaluated(point) in around))
        return found or _unknown(self._reading.body.path, local.line, local.name)

    def _after(
        self, point: Point, local: ir.Declare, held: Held, outer: dict[ir.Declare, Held]
    ) -> Iterator[tuple[Point, Held]]:
        code = evaluated(point)
        for node in ir.walk(code) if code else ():
            changes = [v for t, v in _changes(self._reading, node) if isinstance(t, ir.Name) and t.local is local]
            if node is local and (local.value or local.arguments):
                changes = [local.value or ir.Braces(local.line, "", local.arguments or ())]
            for value in changes:
                self._followed = {**outer, local: held}
                new = self.of(value) if value else _unknown(self._reading.body.path, node.line, local.name)
                is_certain = node is code or (isinstance(code, ir.Evaluate) and node is code.expression)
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
        nodes = self._reading.nodes
        changed = {spell(node.target) for node in nodes if isinstance(node, ir.Assign)}
        pending = [(guard.test, guard.outcome) for guard in self._guards.of(self._at)]
        settled = {}
        while pending:
            test, outcome = simplified(*pending.pop())
            if isinstance(test, ir.Binary) and test.op == ("&&" if outcome else "||"):
                pending += [(test.left, outcome), (test.right, outcome)]
            elif not any(isinstance(part, ir.Name | ir.Member) and spell(part) in changed for part in ir.walk(test)):
                settled[spell(test)] = outcome
        return settled
