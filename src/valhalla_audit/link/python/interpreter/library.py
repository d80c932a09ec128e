"""Model the functions of a library outside the tree that register an operator's code, and what they return.

A call may come in pieces: `Library("ns").impl("name", f)` has its first argument from the receiver, and
`register("ns::name")` as a decorator gets its function later. A `Foreign` carries the arguments given so far.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from valhalla_audit.facts.schema_files import parse_signature
from valhalla_audit.link.python.interpreter.part import Part
from valhalla_audit.link.python.values import (
    DATA,
    NOTHING,
    PLAIN,
    UNKNOWN,
    Arguments,
    Const,
    Container,
    Foreign,
    Operator,
    Value,
    Values,
    one,
    passing,
    union,
)
from valhalla_audit.model.patterns import GLOB, Patterns
from valhalla_audit.templates.registries import Registry

_METHOD = "()."


class Registering(Struct, frozen=True):
    """One complete registering call. `keys` has each name with its overload, and is empty when they are not known."""

    table: Registry
    keys: list[tuple[str, str]]
    labels: list[str]
    target: Values


class OperatorLibrary(Part):
    def _set_up(self) -> None:
        self.tables: dict[str, list[Registry]] = defaultdict(list)
        tables = self.world.registry_tables
        for table in tables:
            for name in table.library:
                self.tables[name].append(table)
        self._constructors = {name.partition(_METHOD)[0] for name in self.tables if _METHOD in name}
        self._methods = [(table.library[0], Patterns(table.methods, GLOB)) for table in tables if table.methods]

    def result(self, callee: Foreign, arguments: Arguments) -> Values | None:
        """What a call gives, if the callee is one of the library's."""
        if callee.name not in self.tables:
            if callee.name not in self._constructors or not (names := arguments.at(0, "ns").strings()):
                return None
            return union([one(Foreign(f"{callee.name}()", given=passing(one(Const(name))))) for name in names])
        calls = list(self.calls(callee, arguments))
        if not calls:
            return one(replace(callee, given=self._given(callee, arguments).changed(_texts), is_waiting=True))
        declares = self.world.operators.declares
        keys = [key for call in calls if call.table.methods for key, _ in call.keys if declares(key, {})]
        return union([one(Operator(key)) for key in keys]) or calls[0].target or DATA

    def calls(self, callee: Foreign, arguments: Arguments) -> Iterator[Registering]:
        """The registrations that a call makes; none while it still waits for its function.

        Of several overloads, those that its key fits are taken.
        """
        given = (callee.given or Arguments()) if callee.is_waiting else self._given(callee, arguments)
        found = [_bound(table, given) for table in self.tables.get(callee.name, ())]
        for call in [each for each in found if each.keys] or found:
            if callee.is_waiting:
                yield replace(call, target=arguments.at(0))
            elif call.target or call.table.target is None:
                yield call

    def attribute(self, owner: Foreign | Operator, name: str) -> Foreign | None:
        """A method of an object that the library made."""
        if isinstance(owner, Foreign):
            method = f"{owner.name}.{name}"
            return Foreign(method, given=owner.given) if owner.given and method in self.tables else None
        for maker, methods in self._methods if "{}" not in owner.key else ():
            if name in methods:
                return Foreign(f"{maker}{_METHOD}{name}", given=passing(one(Const(owner.key))))
        return None

    def _given(self, callee: Foreign, arguments: Arguments) -> Arguments:
        receiver = callee.given or (passing(UNKNOWN) if _METHOD in callee.name else Arguments())
        return receiver.then(arguments)


def _bound(table: Registry, given: Arguments) -> Registering:
    def argument(number: int | str | None) -> Values:
        if not isinstance(number, int):
            return NOTHING
        return given.at(number, table.parameters[number] if number < len(table.parameters) else "")

    spaces = [""] if table.namespace_argument is None else _texts(argument(table.namespace_argument)).strings()
    signatures = filter(None, map(parse_signature, _texts(argument(table.key)).strings()))
    keys = [
        (each.name if "::" in each.name else f"{space}::{each.name}", each.overload)
        for each in signatures
        for space in spaces
        if "::" not in space and (space or "::" in each.name)
    ]
    target = argument(table.target).where(lambda each: type(each) is not Const and each is not PLAIN)
    labels = [each for each in _texts(argument(table.backend_argument)).strings() if each]
    return Registering(table, keys, labels or [table.backend], target)


def _texts(values: Values) -> Values:
    """The strings that an argument stands for: an operator for its key, a library for its namespace."""

    def texts(value: Value) -> Values:
        if isinstance(value, Operator):
            return one(Const(value.key))
        if isinstance(value, Foreign) and value.given:
            return value.given.at(0)
        return one(value) if isinstance(value, Const) else DATA

    contents = [each.contents() for each in values if isinstance(each, Container)]
    return union([values, *contents]).each(texts)
