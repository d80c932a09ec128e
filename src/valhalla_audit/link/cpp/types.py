"""Resolved types, and the place from which a name is looked up."""

from typing import Literal

from msgspec import Struct, structs

from valhalla_audit.facts.cpp.schema import CYTHON, Class, Fact, Function, Scope, Variable


class Type(Struct, frozen=True, cache_hash=True):
    """A resolved type. `cls` is its class, if the tree defines one.

    `name` is qualified for what the tree defines, and as spelled otherwise.

    A `dependent` type is a template parameter with no argument. A `function` type's one argument is its result. `exact`
    says that the object is of this class and of no class derived from it.
    """

    name: str
    kind: Literal["class", "enum", "external", "dependent", "function"] = "external"
    cls: Class | None = None
    arguments: tuple["Type", ...] = ()
    pointers: int = 0
    const: bool = False
    exact: bool = False

    @property
    def last(self) -> str:
        return self.name.rpartition("::")[2]

    def pointed(self, change: int) -> "Type":
        """With `change` more levels of pointer, or fewer."""
        return structs.replace(self, pointers=max(self.pointers + change, 0)) if change else self

    def plain(self) -> "Type":
        """The type of the object itself, whatever points to it or qualifies it."""
        if self.pointers or self.const or self.exact:
            return Type(self.name, self.kind, self.cls, self.arguments)
        return self

    def __str__(self) -> str:
        listed = f"<{', '.join(map(str, self.arguments))}>" if self.arguments else ""
        return f"{self.name}{listed}{'*' * self.pointers}"


PACK = "..."  # the name of the type that a template parameter pack is bound to; its arguments are the members
DEPENDENT = Type("?", "dependent")
Bindings = tuple[tuple[str, Type], ...]


class Where(Struct, frozen=True, cache_hash=True):
    """A point in a file from which names are looked up.

    `names` holds template parameters and local aliases; `opened`, local using-directives.
    """

    path: str
    scope: Scope = ()
    owner: Type | None = None
    names: Bindings = ()
    opened: tuple[str, ...] = ()
    usings: tuple[tuple[str, str], ...] = ()  # local aliases and using-declarations, with their targets as spelled


def outer_scope(fact: Fact) -> Scope:
    """The scope that a declaration belongs to, going by how it is written."""
    return fact.scope + fact.qualifier if isinstance(fact, Function | Class | Variable) else fact.scope


def qualified(fact: Fact) -> str:
    return "::".join((*outer_scope(fact), fact.name))


def as_written(name: str) -> str:
    """The qualified name of something in Cython, as its source has it."""
    *owners, last = name.removeprefix(f"{CYTHON}::").split("::")
    return ".".join([*owners, "__dealloc__" if last[0] == "~" else "__cinit__" if last in owners else last])


def without_bounds(spelled: str) -> str:
    """The type of an array's elements, from the way that a declaration's type is kept."""
    while spelled.endswith("[]"):
        spelled = spelled[:-2]
    return spelled


def class_type(cls: Class, arguments: tuple[Type, ...] = ()) -> Type:
    return Type(qualified(cls), "class", cls, arguments)
