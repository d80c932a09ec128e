"""What Python code says without being run: literals, and the module's constants."""

import re

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.walk import statements
from valhalla_audit.templates.rules import Scalar

MAX_FOLLOWED = 8

_COMMENT_OR_STRING = re.compile(rb"""#[^\n]*|("{3}|'{3}).*?\1|(["'])(?:\\.|(?!\2)[^\\\n])*\2""", re.DOTALL)


def without_comments(text: bytes) -> bytes:
    """Python source less its comments and its docstrings, or any other string in triple quotes."""
    return _COMMENT_OR_STRING.sub(lambda match: match[0] if match[2] else b"", text)


def literal(node: py.Expression | None, module: py.PythonFacts, depth: int = 0) -> Scalar | None:
    """The value of a literal or a module's constant; None when it is not fixed. Python's `None` is the text "None"."""
    match node:
        case py.Constant():
            return "None" if node.value is None else node.value
        case py.Operation(operator="-", operands=[operand]):
            value = literal(operand, module, depth)
            return -value if isinstance(value, int | float) else None
        case py.Name() if depth < MAX_FOLLOWED:
            return literal(assigned(node.name, module.body), module, depth + 1)
    return None


def assigned(name: str, body: list[py.Statement]) -> py.Expression | None:
    """The value of a name that a scope assigns exactly once."""
    values = [
        statement.value if isinstance(statement, py.Assign) else None
        for statement in statements(body)
        if isinstance(statement, py.Assign | py.Augment)
        for target in (statement.targets if isinstance(statement, py.Assign) else [statement.target])
        if isinstance(target, py.Name) and target.name == name
    ]
    return values[0] if len(values) == 1 else None
