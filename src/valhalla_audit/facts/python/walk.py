"""Traversals of the tree that `schema.py` defines."""

from collections.abc import Iterator, Sequence
from typing import cast

from msgspec import Struct

from valhalla_audit.facts.python import schema as py

_SCALARS = ("str", "int", "bool", "Literal", "Compiled", "CppFacts")
_NODES = frozenset(py.Syntax.__subclasses__())
# The fields of each struct that may hold nodes, last first. Tables by class are much faster than `isinstance` here.
_PARTS: dict[type, list[str]] = {
    kind: [name for name in reversed(kind.__struct_fields__) if not kind.__annotations__[name].startswith(_SCALARS)]
    for kind in vars(py).values()
    if isinstance(kind, type) and issubclass(kind, Struct) and kind.__module__ == py.__name__
}


def blocks(statement: py.Statement) -> list[list[py.Statement]]:
    """The blocks of a compound statement that run in the same scope as it."""
    if type(statement) is py.Assign or type(statement) is py.Evaluate:
        return []
    match statement:
        case py.If():
            return [*(branch.body for branch in statement.branches), statement.otherwise]
        case py.Loop():
            return [statement.body, statement.otherwise]
        case py.Try():
            return [statement.body, *(each.body for each in statement.handlers), statement.otherwise, statement.final]
        case py.With():
            return [statement.body]
    return []


def statements(body: Sequence[py.Statement]) -> Iterator[py.Statement]:
    """Every statement of one scope, in source order."""
    for statement in body:
        yield statement
        for block in blocks(statement):
            yield from statements(block)


def definitions(body: Sequence[py.Statement], prefix: str = "") -> Iterator[tuple[str, py.FunctionDef | py.ClassDef]]:
    """The functions and classes of a scope and of its classes, with their dotted names in it."""
    for statement in statements(body):
        if isinstance(statement, py.FunctionDef | py.ClassDef):
            yield prefix + statement.name, statement
        if isinstance(statement, py.ClassDef):
            yield from definitions(statement.body, f"{prefix}{statement.name}.")


def descendants(root: object) -> Iterator[py.Syntax]:
    """Every statement and expression in a node or a list of them, outermost first. Bodies of `def`s are not in it."""
    pending = [root]
    while pending:
        item = pending.pop()
        kind = type(item)
        if kind is list or kind is tuple:
            pending += reversed(cast("Sequence[object]", item))
        elif (parts := _PARTS.get(kind)) is not None:
            if kind in _NODES:
                yield cast("py.Syntax", item)
            for name in parts:
                pending.append(getattr(item, name))


def dotted(expression: py.Expression | None) -> str:
    """`a.b.c` for a chain of attributes on a name; otherwise empty."""
    if type(expression) is py.Attribute and (owner := dotted(expression.value)):
        return f"{owner}.{expression.name}"
    return expression.name if type(expression) is py.Name else ""


def expressions(statement: py.Statement) -> list[py.Expression]:
    """What a statement evaluates, apart from its targets, its annotations and its nested blocks."""
    if type(statement) is py.Assign or type(statement) is py.Evaluate or type(statement) is py.Leave:
        return [statement.value] if statement.value else []
    match statement:
        case py.Augment():
            return [statement.value]
        case py.If():
            return [branch.test for branch in statement.branches]
        case py.Loop():
            return [statement.source]
        case py.With():
            return [item.manager for item in statement.items]
        case py.FunctionDef():
            return statement.decorators
        case py.ClassDef():
            return [*statement.decorators, *(base.value for base in statement.bases)]
    return []


def operands(expression: py.Expression) -> list[py.Expression]:
    """The parts of an expression that are evaluated in its own scope, in order."""
    if type(expression) is py.Call:
        return [expression.function, *[argument.value for argument in expression.arguments]]
    if type(expression) is py.Operation:
        return expression.operands
    match expression:
        case py.Attribute(value) | py.Starred(value) | py.Walrus(value=value) | py.Yield(value):
            return [value]
        case py.Subscript():
            return [expression.value, expression.index]
        case py.Cast(value=held) if held:
            return [held]
        case py.Display(items=parts):
            return parts
        case py.Conditional():
            return [expression.test, expression.then, expression.otherwise]
        case py.Dictionary():
            return [part for pair in expression.pairs for part in pair if part]
    return []


def leaves(pattern: py.Expression) -> Iterator[py.Expression]:
    """The names, attributes and subscripts that an assignment's target stores into."""
    if type(pattern) is py.Display or type(pattern) is py.Starred:
        for part in operands(pattern):
            yield from leaves(part)
    else:
        yield pattern


def head(expression: py.Expression) -> tuple[str, int]:
    """The word that is written for a callee, and its line: `c` in `a.b.c`, `a.c(b)` or `c[b]`. Empty for a literal."""
    if type(expression) is py.Name or type(expression) is py.Attribute:
        return expression.written or expression.name, expression.line
    match expression:
        case py.Call(inner) | py.Subscript(inner) | py.Walrus(value=inner) | py.Conditional(then=inner):
            return head(inner)
        case py.Cast(value=held) if held:
            return head(held)
        case py.Lambda(line=line):
            return "lambda", line
        case py.Operation(operands=[inner, *_]) | py.Display(items=[inner, *_]):
            return head(inner)
        case py.Dictionary(line=line):
            return "{", line
    return "", 0
