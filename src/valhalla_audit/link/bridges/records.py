"""What the bridges found, in a form that can be cached; and the way back from it to the tree's own facts."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct, structs

from valhalla_audit.facts.cpp.schema import Class, Fact, Function, MacroUse, Variable
from valhalla_audit.link.cpp.program import Program
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.types import Bindings, Type
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.bindings import Binding
from valhalla_audit.model.condition import conjoin, satisfiable
from valhalla_audit.model.coverage import Gap

GENERATED = "generated"  # the mechanism of a callable object that the build adds to a module


class FactKey(Struct, frozen=True, array_like=True):
    """A storable reference to a fact: its position in its file's facts, or in those that `use` expands to."""

    path: str
    group: str
    position: int
    use: FactKey | None = None


class TypeKey(Struct, frozen=True, array_like=True):
    """A `Type` in a form that can be stored."""

    name: str
    kind: Literal["class", "enum", "external", "dependent", "function"]
    cls: FactKey | None
    arguments: tuple[TypeKey, ...]
    pointers: int


class BoundTarget(Struct, frozen=True, array_like=True):
    """What a binding runs: a function, a field, or lambda number `inner` in the body of `fact`.

    `via` leads to a line that names it.
    """

    fact: FactKey
    this: TypeKey | None = None
    bindings: tuple[tuple[str, TypeKey], ...] = ()
    inner: int | None = None
    exact: bool = True
    via: tuple[Step, ...] = ()


class Twin(Struct, frozen=True, array_like=True):
    """One of several files' definitions of a bound function."""

    path: str
    line: int
    condition: str


class BindingRecord(Struct, frozen=True, array_like=True):
    """One binding, with what it runs. `holds` is the dotted name of the class or module that it stands for."""

    row: Binding
    targets: tuple[BoundTarget, ...] = ()
    setters: tuple[BoundTarget, ...] = ()
    candidates: tuple[Step, ...] = ()  # when it cannot be told which of several functions is meant
    holds: str = ""
    module_path: str = ""  # of the file that starts its extension
    twins: tuple[Twin, ...] = ()

    def rows(self) -> list[Binding]:
        """A row for each definition that a build may choose."""
        rows = (
            structs.replace(
                self.row,
                native_path=each.path,
                native_line=each.line,
                condition=conjoin(self.row.condition, each.condition),
            )
            for each in self.twins
        )
        return [row for row in rows if satisfiable(row.condition)] or [self.row]


class Owner(Struct, frozen=True, array_like=True):
    """A module or a class, under its dotted name."""

    name: str
    kind: str
    type: TypeKey | None = None
    bases: tuple[str, ...] = ()


class Translator(Struct, frozen=True, array_like=True):
    """A C++ exception type that set-up code maps to a Python one."""

    thrown: str
    python: str
    step: Step


class BindingTable(Struct, frozen=True):
    entries: list[BindingRecord] = []
    owners: list[Owner] = []
    extensions: dict[str, str] = {}  # each name that an extension may be imported by, and its dotted name
    translators: list[Translator] = []
    gaps: list[tuple[str, Gap]] = []  # set-up code that was not run to its end, by path


_GROUPS: dict[type[Fact], str] = {Function: "functions", Class: "classes", Variable: "variables", MacroUse: "uses"}


def fact_key(cpp: Program, fact: Fact) -> FactKey:
    use, group = cpp.bodies.made_by.get(fact), _GROUPS[type(fact)]
    facts = cpp.bodies.generated(use) if use else cpp.index.cpp(fact.path)
    return FactKey(fact.path, group, getattr(facts, group).index(fact), fact_key(cpp, use) if use else None)


def fact_of(cpp: CppResolver, key: FactKey) -> Fact:
    use = fact_of(cpp, key.use) if key.use else None
    facts = cpp.bodies.generated(use) if isinstance(use, MacroUse) else cpp.index.cpp(key.path)
    fact: Fact = getattr(facts, key.group)[key.position]
    return fact


def type_key(cpp: Program, of: Type) -> TypeKey:
    arguments = tuple(type_key(cpp, each) for each in of.arguments)
    return TypeKey(of.name, of.kind, fact_key(cpp, of.cls) if of.cls else None, arguments, of.pointers)


def type_of(cpp: CppResolver, key: TypeKey) -> Type:
    cls = fact_of(cpp, key.cls) if key.cls else None
    arguments = tuple(type_of(cpp, each) for each in key.arguments)
    return Type(key.name, key.kind, cls if isinstance(cls, Class) else None, arguments, key.pointers)


def bindings_of(cpp: CppResolver, target: BoundTarget) -> Bindings:
    return tuple((name, type_of(cpp, key)) for name, key in target.bindings)
