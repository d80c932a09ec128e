"""Evaluate a C++ argument to an operator's key, through the constants that frameworks name their operators by."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.index.derived import StoredTable
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp.constants import constant, fold
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.types import Where
from valhalla_audit.model.anchors import Step
from valhalla_audit.templates.registries import KeyConstant


class Key(Struct, frozen=True):
    """An operator's key, with the line on which it is `written` out."""

    text: str
    written: Step


class _Definition(Struct, frozen=True, array_like=True):
    path: str
    line: int
    scope: tuple[str, ...]
    value: str


class Keys:
    """Reads keys from expressions. `generated` gives the key of a constant that the build generates."""

    def __init__(self, cpp: CppResolver, macros: Sequence[KeyConstant], generated: Callable[[str], Key | None]) -> None:
        self._generated = generated
        self._cpp = cpp
        self._macros = macros
        self.memo = cpp.memo
        kind = dict[str, list[_Definition]]
        self._made = StoredTable(cpp.index.derived, "key constants", kind, self._made_by_macros, lambda made: made)

    def word(self, reading: Reading, node: ir.Expression) -> Key | None:
        """The key that an identifier or a string literal is, taken as written."""
        text = node.last if isinstance(node, ir.Name) else node.value if isinstance(node, ir.Constant) else ""
        return Key(text, Step(reading.body.path, node.line, "the key")) if text else None

    def value(self, reading: Reading, node: ir.Expression, depth: int = 0) -> Key | None:
        """The key that a string constant holds, or a constant object was built from: `kPrimAdd->name()` gives `Add`."""
        spelled: list[Key] = []

        def leaf(operand: ir.Expression, depth: int) -> str | None:
            key = self._operand(reading, operand, depth)
            spelled.extend(filter(None, [key]))
            return key.text if key else None

        # A key that is put together from pieces has no line that could witness it.
        text = fold(node, leaf, depth)
        return next((key for key in spelled if key.text == text), None)

    def _operand(self, reading: Reading, node: ir.Expression, depth: int) -> Key | None:
        match node:
            case ir.Constant(kind="string"):
                return self.word(reading, node)
            case ir.Name():
                return self._named(reading, node, depth)
            case ir.Call(callee=ir.Member(base=base), arguments=()):
                return self.value(reading, base, depth)
            case ir.Call(callee=ir.Name() as callee, arguments=(first, *_)) if _only_wraps(reading, callee):
                return self.value(reading, first, depth)
        return None

    def _named(self, reading: Reading, name: ir.Name, depth: int) -> Key | None:
        if name.local:
            text = constant(reading, name)
            return Key(text, Step(reading.body.path, name.local.line, "the key")) if isinstance(text, str) else None
        found: list[Key | None] = []
        if made := self._made.read(name.last).get(name.last):
            nearest = self._cpp.nearness.nearest(reading.body.path, made, lambda each: each.path)
            found += [self._defined(each, depth) for each in nearest]
        for declared in () if made else reading.find(name).variables:
            for variable in self._cpp.definitions.of_variable(declared) if type_name(declared.type).const else ():
                inner = self._cpp.reading(variable)
                found.append(self.value(inner, value, depth) if (value := inner.body.value) else None)
        if not found:
            return self._generated(name.last)
        return found[0] if len({key and key.text for key in found}) == 1 else None

    @memoised("fact", None)
    def _defined(self, definition: _Definition, depth: int) -> Key | None:
        where = Where(definition.path, definition.scope)
        reading, value = read_expression(self._cpp, definition.value, where, definition.line)
        return self.value(reading, value, depth) if value else None

    def _made_by_macros(self) -> dict[str, list[_Definition]]:
        made = defaultdict(list)
        for macro in self._macros:
            for use in self._cpp.catalogue.uses(macro.macro):
                if max(macro.name, macro.value) < len(use.arguments):
                    definition = _Definition(use.path, use.line, use.scope, use.arguments[macro.value])
                    made[use.arguments[macro.name]].append(definition)
        return made


def read_expression(cpp: CppResolver, text: str, where: Where, line: int) -> tuple[Reading, ir.Expression | None]:
    reading = cpp.read_text(f"return {text};", where, line)
    return reading, next((node.value for node in reading.nodes if isinstance(node, ir.Return)), None)


def _only_wraps(reading: Reading, callee: ir.Name) -> bool:
    """Whether a callee keeps the string that it is given: a constructor, or a macro that was not expanded.

    A function may return any other string.
    """
    return callee.last.isupper() or callee.text.startswith("std::") or reading.type(callee.spelled).cls is not None
