"""The shape of one body of code: its blocks, the statements that bind each name, and those that change objects."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

from msgspec import Struct

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.mangling import mangled
from valhalla_audit.facts.python.walk import blocks, descendants, dotted, expressions, leaves

STAR = "*"
_ADDS_ONE = frozenset({"append", "appendleft", "add", "insert", "put"})
_REORDERS = frozenset({"pop", "popleft", "remove", "reverse", "rotate", "sort"})
_ADDS_MANY = frozenset({"extend", "update"})


class ProgramPoint:
    """A position in a body: a statement in its block, or the end of a block, which has no statement.

    `order` counts the scope's points in source order.
    """

    __slots__ = ("binds", "block", "blocks", "last", "leaves", "order", "statement")

    def __init__(self, statement: py.Statement | None, block: Suite, order: int) -> None:
        self.statement = statement
        self.block = block
        self.order = order
        self.last = order  # the order of the last point nested in it
        self.blocks: list[Suite] = []
        self.binds: list[str] = []
        self.leaves: list[py.Expression] = []  # the names, attributes and subscripts that it stores into


class Suite:
    """A block of statements.

    `binders` lists for each name the points here that bind it, themselves or in a nested block.
    """

    __slots__ = ("binders", "parent", "points")

    def __init__(self, parent: ProgramPoint | None) -> None:
        self.parent = parent
        self.points: list[ProgramPoint] = []
        self.binders: dict[str, list[ProgramPoint]] = {}

    @property
    def end(self) -> ProgramPoint:
        return self.points[-1]

    @property
    def returns(self) -> bool:
        """Whether control never leaves the block except to leave the function."""
        last = self.points[-2].statement if len(self.points) > 1 else None
        return isinstance(last, py.Leave) and last.how in ("return", "raise")


class HeapWrite(Struct, eq=False):
    """A statement that changes an object: `owner.key = value` or `owner[key] = value`, however it is spelt.

    The kind `items` adds all that `value` holds, as `extend` does, and `order` only moves what is there. In an
    assignment `value` is the target itself, since that may be one part of an unpacking.
    """

    kind: Literal["attribute", "item", "items", "order"]
    owner: py.Expression
    key: py.Expression | None
    value: py.Expression
    point: ProgramPoint
    line: int
    assigned: bool = False

    @property
    def attribute(self) -> str | None:
        """The attribute that is set or filled; None if its name is computed, or if something else is filled."""
        if self.kind != "attribute":
            return self.owner.name if type(self.owner) is py.Attribute else None
        return str(self.key.value) if type(self.key) is py.Constant else None


class Scope:
    """The program points of one body, with the points that bind each name (`binders`).

    A star import is listed under `STAR`, since it may bind any name.
    """

    def __init__(self, body: Sequence[py.Statement], has_walrus: bool) -> None:
        self.points: list[ProgramPoint] = []
        self.binders: dict[str, list[ProgramPoint]] = {}
        self.globals: set[str] = set()
        self.nonlocals: set[str] = set()
        self._has_walrus = has_walrus
        self.root = self._block(body, None)

    @cached_property
    def writes(self) -> list[HeapWrite]:
        return [write for point in self.points for write in _writes(point)]

    @cached_property
    def declarations(self) -> dict[str, list[ProgramPoint]]:
        """The statements `name: Type`, with a value or without."""
        found: dict[str, list[ProgramPoint]] = {}
        for point in self.points:
            if type(point.statement) is py.Assign and point.statement.annotation:
                found.setdefault(dotted(point.statement.targets[0]), []).append(point)
        return found

    @cached_property
    def assignments(self) -> dict[str, list[HeapWrite]]:
        """The assignments to attributes, by the attribute's name."""
        found: dict[str, list[HeapWrite]] = {}
        for write in self.writes:
            if write.assigned and type(write.value) is py.Attribute:
                found.setdefault(write.value.name, []).append(write)
        return found

    def _block(self, body: Sequence[py.Statement], parent: ProgramPoint | None) -> Suite:
        block = Suite(parent)
        for statement in (*body, None):
            point = ProgramPoint(statement, block, len(self.points))
            self.points.append(point)
            block.points.append(point)
            if isinstance(statement, py.Declare):
                (self.globals if statement.is_global else self.nonlocals).update(statement.names)
            elif statement:
                self._enter(statement, point)
        return block

    def _enter(self, statement: py.Statement, point: ProgramPoint) -> None:
        point.leaves = [leaf for target in targets(statement) for leaf in leaves(target)]
        point.binds = _bound(statement, point.leaves)
        if self._has_walrus:
            point.binds += [each.target.name for each in walruses(statement)]
        for name in dict.fromkeys(point.binds):
            self.binders.setdefault(name, []).append(point)
        point.blocks = [self._block(body, point) for body in blocks(statement)]
        point.last = len(self.points) - 1
        for name in {*point.binds, *(name for block in point.blocks for name in block.binders)}:
            point.block.binders.setdefault(name, []).append(point)


def walruses(statement: py.Statement) -> list[py.Walrus]:
    return [node for node in descendants(expressions(statement)) if isinstance(node, py.Walrus)]


def targets(statement: py.Statement) -> list[py.Expression]:
    """The patterns that a statement assigns to."""
    match statement:
        case py.Assign(value=value) if value:
            return statement.targets
        case py.Augment(target=target) | py.Loop(target=target) if target:
            return [target]
        case py.With():
            return [item.target for item in statement.items if item.target]
    return []


def is_for_checkers(statement: py.Statement | None) -> bool:
    """Whether it is an `if TYPE_CHECKING` with an `else`, which then says what really runs."""
    if type(statement) is not py.If or not statement.otherwise:
        return False
    return dotted(statement.branches[0].test).endswith("TYPE_CHECKING")


def copied_namespace(statement: py.Statement) -> py.Expression | None:
    """The `x` of a loop `for name in dir(x): globals()[name] = ...`, which amounts to `from x import *`."""
    match statement:
        case py.Loop(py.Name(name), py.Call(py.Name("dir"), [py.Argument(origin)])):
            for node in descendants(statement.body):
                match node:
                    case py.Assign([py.Subscript(py.Call(py.Name("globals")), py.Name(key))]) if key == name:
                        return origin
    return None


def _bound(statement: py.Statement, stored: list[py.Expression]) -> list[str]:
    match statement:
        case py.FunctionDef() | py.ClassDef():
            return [mangled(statement.name, statement.in_class)]
        case py.Import():
            return [statement.alias or statement.name or statement.module.partition(".")[0]]
        case py.Try():
            return [handler.name for handler in statement.handlers if handler.name]
    names = [leaf.name for leaf in stored if type(leaf) is py.Name]
    return [*names, STAR] if copied_namespace(statement) else names


def _writes(point: ProgramPoint) -> Iterator[HeapWrite]:
    owner: py.Expression
    match point.statement:
        case py.Assign(_, value, line) if value:
            for leaf in (leaf for leaf in point.leaves if type(leaf) is not py.Name):
                match leaf:
                    case py.Attribute(owner, name):
                        yield HeapWrite("attribute", owner, py.Constant(name), leaf, point, line, assigned=True)
                    case py.Subscript(py.Attribute(owner, "__dict__"), key):
                        yield HeapWrite("attribute", owner, key, leaf, point, line, assigned=True)
                    case py.Subscript(owner, key):
                        yield HeapWrite("item", owner, key, leaf, point, line, assigned=True)
        case py.Augment(py.Attribute() as target, "+" | "|", value, line):
            yield HeapWrite("items", target, None, value, point, line)
        case py.Evaluate(py.Call(function, arguments), line):
            match function, [argument.value for argument in arguments]:
                case _, [owner, key, value] if dotted(function) in ("setattr", "object.__setattr__"):
                    yield HeapWrite("attribute", owner, key, value, point, line)
                case py.Attribute(owner, "setdefault"), [key, value]:
                    yield HeapWrite("item", owner, key, value, point, line)
                case py.Attribute(owner, name), [*_, value] if name in _ADDS_ONE:
                    yield HeapWrite("item", owner, None, value, point, line)
                case py.Attribute(owner, name), [value] if name in _ADDS_MANY:
                    yield HeapWrite("items", owner, None, value, point, line)
                case py.Attribute(owner, name), _ if name in _REORDERS:
                    yield HeapWrite("order", owner, None, py.Constant(None), point, line)
