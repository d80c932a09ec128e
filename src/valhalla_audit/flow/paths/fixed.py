"""Names and calls whose value never changes, so that a branch on one is taken only one way."""

from __future__ import annotations

from typing import TYPE_CHECKING

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Enum, Trait, Variable
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.flow.paths.values import NONZERO, Known
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp.constants import constant, never_written, settled
from valhalla_audit.link.cpp.reading import Reading

if TYPE_CHECKING:
    from valhalla_audit.flow.paths.analysis import Analysis


class FixedValues:
    """Finds the constants of the tree, as the engine's `Known` values."""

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

    @memoised("fact", None)
    def name(self, reading: Reading, node: ir.Name) -> Known | None:
        """The value of a constant, an enumerator or a numeric macro. One from outside the tree is known by its name."""
        if node.last in self._analysis.outside.success:
            return Known(0, node.last)
        found = reading.find(node)
        if not found.facts:
            value = constant(reading, node)
            if isinstance(value, int):
                return Known(value, node.last)
            if self._analysis.outside.is_failure(node.last):
                return NONZERO
            # In a class whose base is outside the tree, it may as well be a field.
            is_unseen = reading.this and any(not each.cls for each in reading.cpp.names.ancestors(reading.this))
            is_variable = node.last.islower() or (is_unseen and not node.last.isupper())  # as `errno` is
            return None if is_variable else Known(None, node.last)
        fact = found.facts[0]
        if isinstance(fact, Enum) or (isinstance(fact, Variable) and _is_constant(fact, bool(found.owner))):
            value = constant(reading, node)
            return Known(value if isinstance(value, int) else None, node.last)
        return None

    @memoised("fact", None)
    def expression(self, reading: Reading, node: ir.Expression) -> Known | None:
        """The number that an expression always has, through short functions too."""
        value = settled(reading, node)
        return Known(value) if isinstance(value, int) else None

    @memoised("fact", None)
    def never_written(self, variable: Variable) -> Known | None:
        value = never_written(self._analysis.cpp, variable)
        return None if value is None else Known(value)


def _is_constant(variable: Variable, is_member: bool) -> bool:
    spelled = type_name(variable.type)
    return spelled.const and not spelled.pointers and (variable.has(Trait.STATIC) or not is_member)
