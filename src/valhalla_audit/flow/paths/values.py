"""Where a value can be, and what can be known of it, while a path is followed.

A query follows at most one pointer or handle. What that points to is called the block.

A location is a root and the steps from it: `p->next` is `(p, TARGET, "next")`. A root is a local, a global, the node
that made a temporary, or one of the names below. A reference is held as a pointer.
"""

from __future__ import annotations

from enum import Enum

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.model.condition import calculate

Location = tuple[object, ...]

THIS = "<this>"
RESULT = "<result>"
HEAP = "<heap>"  # an object that no variable in sight leads to any more
INSIDE = "<inside>"  # the block's own bytes
BUNDLED = "<bundled>"  # whatever a bundle points to
WATCHED = "<watched>"  # one field, of any object
TESTED = "<tested>"  # the outcome of a test, under its text and its words
RAISED = "<raised>"  # whether an error is set, as the last call left it
COMPILED = "<compiled>"  # the `#if` condition of the path

TARGET = "*"
ELEMENT = "[]"


class Selector(str):
    """A field's name, or `ELEMENT`. It keeps the expression that it came from, so that only a few are ever resolved."""

    __slots__ = ("node", "reading")
    reading: Reading
    node: ir.Expression

    def __new__(cls, name: str, reading: Reading, node: ir.Expression) -> Selector:
        part = super().__new__(cls, name)
        part.reading, part.node = reading, node
        return part


class Held(Enum):
    """How a value holds the followed pointer."""

    BLOCK = "a pointer to the block"
    BUNDLE = "a container or a tuple with that pointer somewhere in it, or a piece of one"
    OWNER = "a smart pointer that owns the block"


class Interior(Enum):
    """What an accessor lends: it lasts only as long as the block, and is no way to release it."""

    POINTER = "a pointer into the block, or a reference that the block holds"


class Known(Struct, frozen=True):
    """A constant, by its value or its name; without `equal`, anything but that constant.

    An `assumed` value comes from a branch that was taken. A `telling` one says what happened to the block, so that a
    branch on it which cannot be decided casts doubt on the path.
    """

    value: int | None = None
    name: str = ""
    equal: bool = True
    assumed: bool = False
    telling: bool = False


class Copy(Struct, frozen=True):
    """Whatever is at a location."""

    location: Location


class Address(Struct, frozen=True):
    """A pointer to a location."""

    location: Location


class ScopeGuard(Struct, frozen=True):
    """An object that runs a lambda when its scope ends."""

    action: ir.Lambda


Value = Held | Interior | Known | Copy | Address | ScopeGuard | None

ZERO = Known(0)
NONZERO = Known(0, equal=False)
SUCCESS = Known(0, telling=True)
UNKNOWN_STATUS = Known(telling=True)


_MIRRORED = {"==": "==", "!=": "!=", "<": ">", ">": "<", "<=": ">=", ">=": "<="}


def is_telling(value: Value) -> bool:
    return isinstance(value, Known) and value.telling


def is_exact(value: Value) -> bool:
    """Whether a value is one known constant."""
    return isinstance(value, Known) and value.equal and (value.value is not None or bool(value.name))


def compare(op: str, left: Value, right: Value) -> bool | None:
    """The outcome of a comparison; None when it cannot be told."""
    if left is right is Held.BLOCK and op in ("==", "!="):
        return op == "=="
    if isinstance(right, Held) and op in _MIRRORED:
        op, left, right = _MIRRORED[op], right, left
    if left is Held.BLOCK and isinstance(right, Known) and is_exact(right):
        # A valid pointer or handle is above 0, and is none of the constants that stand for a failure.
        if op in ("==", "!="):
            return op == "!="
        if right.value is not None and right.value <= 0:
            return op in (">", ">=")
    left, right = (NONZERO if isinstance(each, Held | Address) else each for each in (left, right))
    if not isinstance(left, Known) or not isinstance(right, Known):
        return None
    if left.value is not None and right.value is not None:
        if left.equal and right.equal:
            return bool(calculate(op, left.value, right.value))
        same = left.value == right.value
    elif left.name and right.name:
        same = left.name == right.name  # status codes that are defined outside the tree
    else:
        return None
    if op not in ("==", "!="):
        return None
    if left.equal and right.equal:
        return same == (op == "==")
    return op == "!=" if same and left.equal != right.equal else None


def starts_with(location: Location, prefix: Location) -> bool:
    return location[: len(prefix)] == prefix


def is_remote(location: Location) -> bool:
    """Whether a location is a field of an object that is reached through a pointer."""
    return isinstance(location[-1], Selector) and TARGET in location


def meanings(location: Location) -> tuple[object, ...]:
    """What tells apart locations that are spelled alike. A kept answer must not carry one asker's field to another."""
    parts = (step for step in location if isinstance(step, Selector))
    return tuple((each.reading.find(each.node).facts[:1], each.reading.type_of(each.node)) for each in parts)


def name_of(step: object) -> str:
    """The identifier behind a root or a step; empty for a temporary."""
    return step if isinstance(step, str) else getattr(step, "name", "")
