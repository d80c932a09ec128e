"""Names and calls whose value never changes, so that a branch on one is taken only one way."""

from __future__ import annotations

from typing import TYPE_CHECKING

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Enum, Fact, Trait, Variable
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.flow.ownership.values import NONZERO, Known
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.constants import constant
from valhalla_audit.link.cpp.names import Found
from valhalla_audit.link.cpp.reading import Reading

if TYPE_CHECKING:
    from valhalla_audit.flow.ownership.analysis import Analysis

MAX_READERS = 400  # a global that more files mention is taken to be written somewhere


class Fixed:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._found: dict[tuple[Reading, str], Found] = {}
        self._values: dict[tuple[Fact, str], Known | None] = {}

    def found(self, reading: Reading, node: ir.Name) -> Found:
        key = (reading, node.spelled)
        if key not in self._found:
            self._found[key] = reading.find(node)
        return self._found[key]

    def canonical(self, variable: Variable) -> Variable:
        """One declaration for a global, however many files declare it `extern`."""
        if not variable.has(Trait.EXTERN):
            return variable
        self._analysis.sources.define(variable.name, variable)
        named = (each for each in self._analysis.cpp.catalogue.named(variable.name) if isinstance(each, Variable))
        same = [each for each in named if each.scope == variable.scope and not each.has(Trait.LOCAL)]
        return min(same, key=lambda each: each.has(Trait.EXTERN), default=variable)

    def name(self, reading: Reading, node: ir.Name) -> Known | None:
        return self._analysis.sources.memo((reading, node.spelled), lambda: self._constant(reading, node))

    def _constant(self, reading: Reading, node: ir.Name) -> Known | None:
        """A constant, an enumerator or a numeric macro. One that the tree does not define is known by its name."""
        if node.last in self._analysis.families.success:
            return Known(0, node.last)
        found = self.found(reading, node)
        if not found.facts:
            value = constant(reading, node)
            if isinstance(value, int):
                return Known(value, node.last)
            if self._analysis.families.is_failure(node.last):
                return NONZERO
            # In a class whose base is outside the tree, it may as well be a field.
            is_unseen = reading.this and any(not each.cls for each in reading.cpp.names.lineage(reading.this))
            return None if is_unseen and not node.last.isupper() else Known(None, node.last)
        fact = found.facts[0]
        if isinstance(fact, Enum) or (isinstance(fact, Variable) and _is_constant(fact, bool(found.owner))):
            self._analysis.sources.define(node.last, fact)
            if (fact, node.last) not in self._values:
                value = constant(reading, node)
                self._values[fact, node.last] = Known(value if isinstance(value, int) else None, node.last)
            return self._values[fact, node.last]
        return None

    def never_written(self, variable: Variable) -> Known | None:
        """The number that a global starts with, when nothing in the tree can change it."""
        return self._analysis.sources.memo(("global", variable), lambda: self._initial(variable))

    def result(self, reading: Reading, call: ir.Call) -> Known | None:
        """The value of a call of a function that does nothing but return a number."""
        if call.arguments or not isinstance(call.callee, ir.Name):
            return None
        found = self._analysis.callees(reading, reading.select(call))
        if len(found.callees) != 1 or found.reason or found.callees[0].function.length > 4:
            return None
        inner = reading.cpp.reading(found.callees[0].function)
        match inner.body.block.statements:
            case [ir.Return(value=ir.Constant() as returned)] if isinstance(value := constant(inner, returned), int):
                return Known(value)
        return None

    def _initial(self, variable: Variable) -> Known | None:
        cpp, sources = self._analysis.cpp, self._analysis.sources
        of = cpp.names.type(variable.type, cpp.names.where(variable))
        if standard.category(of) not in ("bool", "integer") or "volatile" in variable.type:
            return None
        sources.define(variable.name, variable)
        defined = cpp.definitions.of_variable(variable)
        initial = cpp.reading(defined[0]).body.value if len(defined) == 1 else None
        value = constant(cpp.reading(defined[0]), initial) if isinstance(initial, ir.Constant) else None
        users = sources.users(variable, MAX_READERS) if isinstance(value, int) else None
        if users is None or any(_may_write(cpp.reading(each), variable.name) for each in users):
            return None
        return Known(value) if isinstance(value, int) else None


def _is_constant(variable: Variable, is_member: bool) -> bool:
    spelled = type_name(variable.type)
    return spelled.const and not spelled.pointers and (variable.has(Trait.STATIC) or not is_member)


def _may_write(reading: Reading, name: str) -> bool:
    for node in reading.nodes:
        operands: tuple[ir.Expression, ...] = ()
        if isinstance(node, ir.Assign):
            operands = (node.target,)
        elif isinstance(node, ir.Unary) and node.op in ("&", "++", "--"):
            operands = (node.operand,)
        elif isinstance(node, ir.Call):
            operands = node.arguments
        if any(isinstance(each, ir.Name) and each.last == name and not each.local for each in operands):
            return True
    return not reading.body.whole
