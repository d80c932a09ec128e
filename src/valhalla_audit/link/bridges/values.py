"""The abstract values of the `Machine`: what set-up code handles, and the Python objects that it builds."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function, MacroUse, Variable
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.types import Bindings, Type
from valhalla_audit.model.anchors import Place
from valhalla_audit.model.bindings import BindingKind


class ReadingSource(Struct, frozen=True):
    """The arguments that make a `Reading`, kept so that it can be made again with more names bound, or later."""

    fact: Function | Variable | MacroUse
    this: Type | None = None
    bindings: Bindings = ()


class Text(Struct, frozen=True):
    """A string; `place` is where it is written, if it is written whole."""

    value: str
    place: Place | None = None


class Opaque(Struct, frozen=True):
    """A name that the tree does not declare, or whose value is of no interest."""

    spelled: str


class CodeValue(Struct, frozen=True):
    """A lambda, or the name of a function or field. `signature` picks an overload."""

    origin: ReadingSource
    reading: Reading
    node: ir.Lambda | ir.Name
    run: object = None  # the run that a lambda was written in, whose locals it may use
    signature: tuple[Type, ...] | None = None
    const: bool | None = None
    wrapped: bool = False  # it went through code that is taken to call it


class Declaration(Struct, frozen=True):
    """Functions or a field that are bound without any code that names them. `owner` is their class."""

    facts: tuple[Function | Variable, ...]
    owner: Type | None = None
    bindings: Bindings = ()


class Item(Struct):
    """One element of an `Aggregate`, with where it is written and its `#if` condition."""

    value: Value
    place: Place
    condition: str
    name: str = ""  # of a designated initialiser


class Aggregate(Struct, eq=False):
    """A structure, or a table of them, as braces initialise it. A table's type has a pointer or is a container."""

    type: Type | None
    items: list[Item] = []
    fields: dict[str, Item] = {}  # assigned after it was initialised

    @property
    def is_table(self) -> bool:
        return self.type is not None and (
            self.type.pointers > 0 or (self.type.cls is None and bool(self.type.arguments))
        )

    def rows(self, seen: tuple[Aggregate, ...] = ()) -> Iterator[tuple[Item, tuple[str, ...]]]:
        """A table's items, with those of the tables appended to it; each with the conditions that it is under."""
        for item in self.items:
            inner = item.value
            if not (isinstance(inner, Aggregate) and inner.is_table and self._holds_like(inner)):
                yield item, (item.condition,)
            elif inner not in seen:
                yield from ((row, (item.condition, *under)) for row, under in inner.rows((*seen, self)))

    def _holds_like(self, other: Aggregate) -> bool:
        assert self.type and other.type
        mine, theirs = (
            each.arguments[0] if each.arguments and not each.pointers else each for each in (self.type, other.type)
        )
        return mine.name == theirs.name


class Column(Struct, frozen=True):
    """One field of a table's row, where the row is not known: `table[i].name`."""

    table: Aggregate
    field: str


class Spread(Struct, frozen=True):
    """The arguments in a parameter pack."""

    values: tuple[Value, ...]


class Member(Struct, kw_only=True):
    """One binding of a name. `code` is what it runs; for a property, the getter."""

    kind: BindingKind
    mechanism: str
    place: Place
    condition: str
    code: Value = None
    setter: Value = None
    holds: Exported | None = None  # the module or class that it is, or that a constant is an instance of
    symbol: str = ""  # what to call the native side where there is no code to name
    doc: str = ""


class Exported(Struct, eq=False):
    """A Python module, class or enumeration that set-up code builds.

    `name` is an extension's own, or what to call an object that no module holds. `mechanism` is the binding library.
    """

    kind: str
    name: str
    mechanism: str
    place: Place
    condition: str = ""
    type: Type | None = None
    members: dict[str, list[Member]] = {}
    bases: list[Type | Exported] = []
    doc: str = ""
    open: bool = False  # it was handed to code that could not be followed

    def add(self, name: str, member: Member) -> None:
        self.members.setdefault(name, []).append(member)

    def child(self, name: str) -> Exported | None:
        return next((each.holds for each in self.members.get(name, ()) if each.holds and each.kind != "constant"), None)


class Attribute(Struct, frozen=True):
    """`owner.attr("name")`, before it is read or assigned."""

    owner: Exported
    name: Text


class Marker(Struct, frozen=True):
    """Something that only a binding library gives meaning to, such as `py::init<int>()`."""

    name: str
    values: tuple[Value, ...] = ()
    types: tuple[Type, ...] = ()


class Wrapper(Struct, eq=False):
    """An object of one of the tree's classes that was built around a binding library's object."""

    type: Type
    fields: dict[str, Value] = {}
    base: Value = None


Value = (
    Text | int | Opaque | CodeValue | Declaration | Aggregate | Column | Spread | Exported | Attribute
    | Marker | Wrapper
    | None
)  # fmt: skip


def carries_bindings(value: Value) -> bool:
    """Whether code that is given this value may bind something through it."""
    if isinstance(value, Aggregate):
        return value.type is not None and (
            "Py" in str(value.type) or any(carries_bindings(i.value) for i in value.items[:4])
        )
    if isinstance(value, Spread):
        return any(map(carries_bindings, value.values))
    return isinstance(value, Exported | Attribute | Wrapper)
