"""The state of one function while the `Machine` runs it, and the interface of a binding library."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct, structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.link.bridges.values import ReadingSource, Text, Value
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.types import Type
from valhalla_audit.model.anchors import Place
from valhalla_audit.model.condition import conjoin


class Run(Struct, eq=False):
    """One activation of a function, with its locals, which its lambdas share.

    `outer` is the `#if` condition under which the function was called.
    """

    origin: ReadingSource
    reading: Reading
    outer: str = ""
    this: Value = None
    locals: dict[ir.Declare, Value] = {}
    returned: list[Value] = []

    def condition(self, node: ir.Node) -> str:
        return conjoin(self.outer, self.reading.condition(node))

    def place(self, node: ir.Node, name: Text | None = None) -> Place:
        """Where a binding is made: where its name is written, or failing that at the node."""
        return (name and name.place) or Place(self.reading.body.path, node.line)

    def naming(self, name: str, meaning: Type) -> Run:
        """A copy of this run in which one more name stands for a type."""
        origin = structs.replace(self.origin, bindings=tuple((dict(self.origin.bindings) | {name: meaning}).items()))
        reading = self.reading.cpp.reading(origin.fact, origin.this, origin.bindings)
        return structs.replace(self, origin=origin, reading=reading)


class SetUpCall(Struct, frozen=True):
    """A call or a construction with its arguments evaluated, as it is offered to the binding libraries.

    `name` is the last name of the function, the method or the type, and `types` are its template arguments.
    """

    run: Run
    node: ir.Node
    name: str
    types: tuple[Type, ...]
    receiver: Value
    arguments: Sequence[Value]

    def argument(self, position: int) -> Value:
        return self.arguments[position] if position < len(self.arguments) else None

    def text(self, position: int) -> Text | None:
        value = self.argument(position)
        return value if isinstance(value, Text) else None


class Unhandled:
    """A library's answer to a call that is not its own."""


UNHANDLED = Unhandled()


class BindingLibrary(Protocol):
    """The model of one binding library. A file that has any of `words` may hold its set-up code."""

    @property
    def words(self) -> Sequence[str]: ...

    def start(self) -> None:
        """Run the set-up code of each extension module that is written with this library."""

    def call(self, call: SetUpCall) -> Value | Unhandled: ...

    def finish(self) -> None:
        """Note what could only be known once all set-up code had run."""
