"""What a C++ body calls, builds and expands, under the names that rules give them."""

from collections.abc import Iterator

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Fact, Function
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.pointers import named_function
from valhalla_audit.link.cpp.reading import Reading, Selection
from valhalla_audit.link.cpp.types import Type, qualified
from valhalla_audit.model.patterns import Patterns


class Use(Struct, eq=False):
    """One call, construction, macro or field access. `name` is qualified as far as is known.

    A use is `vague` when the class of its object is not known. `declarations` are what the name means in the tree; for
    a field, that is the field.
    """

    reading: Reading
    node: ir.Node
    name: str
    arguments: tuple[ir.Expression, ...] = ()
    declarations: tuple[Fact, ...] = ()
    constructs: Type | None = None
    receiver: Type | None = None
    vague: bool = False

    @property
    def path(self) -> str:
        return self.reading.body.path

    @property
    def line(self) -> int:
        return self.node.line

    @property
    def last(self) -> str:
        return self.name.rpartition("::")[2]

    @property
    def written_type(self) -> str:
        """The class of what is built, as it is spelled here: perhaps by an alias."""
        node = self.node
        if isinstance(node, ir.Call) and isinstance(node.callee, ir.Name):
            called = type_name(node.callee.spelled)
            is_maker = called.last.name in standard.MAKERS and called.last.arguments
            return type_name(called.last.arguments[0]).plain if is_maker else called.plain
        return type_name(node.type).plain if isinstance(node, ir.New | ir.Braces | ir.Declare) else ""

    @property
    def definitions(self) -> list[Function]:
        """What a call runs, virtual overriders aside. A function that is only named runs nothing here."""
        is_called = not isinstance(self.node, ir.Name | ir.Unary)
        declared = (each for each in self.declarations if is_called and isinstance(each, Function))
        return [found for each in declared for found in self.reading.cpp.definitions.of(each)]

    def is_one_of(self, patterns: Patterns) -> bool:
        """Whether patterns match the use: a construction by its class, and a method also by its object's class."""
        if patterns.matches(self.name):
            return True
        if self.constructs:
            made = self.constructs
            return any(map(patterns.matches, (made.name, f"{made.name}::{made.last}", self.written_type)))
        if self.receiver and self.receiver.cls and patterns.may_match(self.last):
            return any(patterns.matches(f"{each.name}::{self.last}") for each in self._classes(self.receiver))
        return False

    def _classes(self, receiver: Type) -> Iterator[Type]:
        yield receiver
        names = self.reading.cpp.names
        yield from (base for base in names.ancestors(receiver) if names.member(base, self.last).facts)


def uses_in(reading: Reading) -> list[Use]:
    """A body's uses in source order, the macros last. Code that `-D` and `-U` rule out is left out."""
    callees = {node.callee for node in reading.nodes if isinstance(node, ir.Call)}
    found = [use for node in reading.nodes if node not in callees for use in _uses(reading, node)]
    first_on = {node.line: node for node in reversed(reading.nodes[1:])}
    expanded = dict.fromkeys((line, define.name) for line, define in reading.body.expansions)
    found += [Use(reading, first_on[line], name) for line, name in expanded if line in first_on]
    allows = reading.cpp.catalogue.configuration.allows
    return [use for use in found if allows(reading.condition(use.node))]


def field_uses(reading: Reading) -> Iterator[Use]:
    """Each access to a field through an object."""
    for node in reading.nodes:
        if isinstance(node, ir.Member):
            for field in reading.find(node).variables[:1]:
                yield Use(reading, node, qualified(field), declarations=(field,))


def _uses(reading: Reading, node: ir.Node) -> Iterator[Use]:
    match node:
        case ir.Call():
            selection = reading.select(node)
            is_vague = isinstance(node.callee, ir.Member) and not selection.functions and not selection.pointer
            is_vague = is_vague and (selection.receiver is None or selection.receiver.kind == "dependent")
            yield _selected(reading, node, selection, node.arguments, is_vague)
            for argument in node.arguments:
                if isinstance(argument, ir.Unary | ir.Name) and (handed := named_function(reading, argument)):
                    yield Use(reading, argument, handed.name, declarations=handed.functions)
        case ir.New():
            yield Use(reading, node, "new")
            yield from _built(reading, node, reading.type(node.type), node.arguments)
        case ir.Delete():
            yield Use(reading, node, "delete")
        case ir.Braces() if node.type:
            yield from _built(reading, node, reading.type(node.type), node.items)
        case ir.Declare(parameter=None, element_of=None, part_of=None) if not type_name(node.type).reference:
            if node.value is None:
                yield from _built(reading, node, reading.type(node.type), node.arguments or ())
            elif isinstance(node.value, ir.Braces) and not node.value.type:
                yield from _built(reading, node, reading.type(node.type), node.value.items)
        case ir.Log():
            yield Use(reading, node, node.macro, node.values)
        case ir.If() | ir.Defer() if node.macro:
            yield Use(reading, node, node.macro)


def _built(reading: Reading, node: ir.Node, of: Type, given: tuple[ir.Expression, ...]) -> Iterator[Use]:
    if not of.pointers and of.kind in ("class", "external") and standard.category(of) in ("", "string"):
        yield _selected(reading, node, reading.construct(of, given), given, False)


def _selected(
    reading: Reading, node: ir.Node, selection: Selection, given: tuple[ir.Expression, ...], vague: bool
) -> Use:
    name, receiver = selection.name, selection.receiver
    if receiver and standard.is_standard(receiver) and not name.startswith("std::"):
        name = f"std::{name}"
    return Use(reading, node, name, given, selection.functions, selection.constructs, receiver, vague)
