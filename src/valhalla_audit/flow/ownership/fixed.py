"""Names and calls whose value never changes, so that a branch on one is taken only one way."""

from __future__ import annotations

from typing import TYPE_CHECKING

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Enum, Trait, Variable
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.flow.ownership.values import NONZERO, Known
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.constants import constant
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.writers import initialisers, writers

if TYPE_CHECKING:
    from valhalla_audit.flow.ownership.analysis import Analysis


class Fixed:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self.memo = analysis.memo

    @memoised("fact", None)
    def canonical(self, variable: Variable) -> Variable:
        """One declaration for a global, however many files declare it `extern`."""
        if not variable.has(Trait.EXTERN):
            return variable
        named = (each for each in self._analysis.cpp.catalogue.named(variable.name) if isinstance(each, Variable))
        same = [each for each in named if each.scope == variable.scope and not each.has(Trait.LOCAL)]
        return min(same, key=lambda each: each.has(Trait.EXTERN), default=variable)

    def name(self, reading: Reading, node: ir.Name) -> Known | None:
        """A constant, an enumerator or a numeric macro. One that the tree does not define is known by its name."""
        if node.last in self._analysis.families.success:
            return Known(0, node.last)
        found = reading.find(node)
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
            value = constant(reading, node)
            return Known(value if isinstance(value, int) else None, node.last)
        return None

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

    @memoised("fact", None)
    def never_written(self, variable: Variable) -> Known | None:
        """The number that a global starts with, when nothing in the tree can change it."""
        cpp = self._analysis.cpp
        of = cpp.names.type(variable.type, cpp.names.where(variable))
        if standard.category(of) not in ("bool", "integer") or "volatile" in variable.type:
            return None
        match initialisers(cpp, variable):
            case [(reading, ir.Constant() as initial)] if isinstance(value := constant(reading, initial), int):
                return None if writers(cpp, variable, 0).gaps else Known(value)
        return None


def _is_constant(variable: Variable, is_member: bool) -> bool:
    spelled = type_name(variable.type)
    return spelled.const and not spelled.pointers and (variable.has(Trait.STATIC) or not is_member)
