"""Ways through the schema's tree."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import astuple

from valhalla_audit.facts.python import schema as py


def blocks(statement: py.Statement) -> list[list[py.Statement]]:
    """The blocks of a compound statement that run in the same scope as it."""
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
        if isinstance(item, py.Syntax):
            yield item
        if isinstance(item, Struct):
            pending += reversed(astuple(item))
        elif isinstance(item, list | tuple):
            pending += reversed(item)


def dotted(expression: py.Expression | None) -> str:
    """`a.b.c` for a chain of attributes on a name; otherwise empty."""
    if isinstance(expression, py.Attribute) and (owner := dotted(expression.value)):
        return f"{owner}.{expression.name}"
    return expression.name if isinstance(expression, py.Name) else ""
