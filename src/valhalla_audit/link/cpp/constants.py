"""The values of constant expressions."""

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Enum, Trait, Variable
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.model.condition import calculate, integer

Value = str | int | float
MAX_DEPTH = 32
MAX_LENGTH = 100_000  # of a string that is put together

_FLOAT_OPERATIONS = {"+": float.__add__, "-": float.__sub__, "*": float.__mul__, "/": float.__truediv__}


def constant(reading: Reading, node: ir.Expression, depth: int = 0) -> Value | None:
    """A string or a number, through named constants, enumerators and macros; None when it is not fixed."""
    if depth > MAX_DEPTH:
        return None
    match node:
        case ir.Constant():
            return _literal(node)
        case ir.Cast():
            return constant(reading, node.operand, depth + 1)
        case ir.Braces(items=(only,)):
            return constant(reading, only, depth + 1)
        case ir.Name():
            return _named(reading, node, depth + 1)
        case ir.Unary():
            value = constant(reading, node.operand, depth + 1)
            if isinstance(value, int | float) and node.op in ("-", "+", "!"):
                return {"-": -value, "+": value, "!": int(not value)}[node.op]
            return ~value if isinstance(value, int) and node.op == "~" else None
        case ir.Binary():
            left = constant(reading, node.left, depth + 1)
            return None if left is None else combine(node.op, left, constant(reading, node.right, depth + 1))
        case ir.Conditional():
            test = constant(reading, node.test, depth + 1)
            return None if test is None else constant(reading, node.then if test else node.otherwise, depth + 1)
        case ir.Call(callee=ir.Member(name="c_str" | "data") as callee, arguments=()):
            return constant(reading, callee.base, depth + 1)
        case ir.Call(callee=ir.Name() as name, arguments=(only,)) if standard.category(reading.type(name.spelled)):
            return constant(reading, only, depth + 1)
    return None


def combine(op: str, left: Value, right: Value | None) -> Value | None:
    if isinstance(left, int) and isinstance(right, int):
        return calculate(op, left, right)
    if isinstance(left, str) and isinstance(right, str):
        return left + right if op == "+" and len(left) + len(right) <= MAX_LENGTH else None
    if isinstance(left, str) or isinstance(right, str | None) or op not in _FLOAT_OPERATIONS or (op, right) == ("/", 0):
        return None
    return _FLOAT_OPERATIONS[op](float(left), float(right))


def enumerator(reading: Reading, enum: Enum, name: str, depth: int = 0) -> int | None:
    """The value of one member of an enumeration."""
    position = next((number for number, member in enumerate(enum.members) if member.name == name), None)
    if position is None or depth > MAX_DEPTH:
        return None
    start = next((number for number in range(position, -1, -1) if enum.members[number].value), None)
    if start is None:
        return position
    member = enum.members[start]
    first: Value | None = integer(member.value)
    if first is None and any(other.name == member.value for other in enum.members[:start]):
        first = enumerator(reading, enum, member.value, depth + 1)
    elif first is None:
        first = _of_text(
            reading.cpp.read_text(f"return {member.value};", reading.cpp.names.where(enum), member.line), depth
        )
    return first + position - start if isinstance(first, int) else None


def _of_text(reading: Reading, depth: int) -> Value | None:
    returned = next((node.value for node in reading.nodes if isinstance(node, ir.Return)), None)
    return constant(reading, returned, depth + 1) if returned else None


def _literal(node: ir.Constant) -> Value | None:
    if node.kind == "string":
        return None if "\ufffd" in node.value else node.value
    if node.kind == "character":
        return ord(node.value) if len(node.value) == 1 else None
    if node.kind != "number":
        return int(node.value == "true")
    sign, digits = (-1, node.value[1:]) if node.value[0] == "-" else (1, node.value.lstrip("+"))
    if (whole := integer(digits)) is not None:
        return sign * whole
    try:
        return sign * float(digits.replace("'", "").rstrip("fFlLhH"))
    except ValueError:
        return None


def _is_fixed(spelled: str) -> bool:
    return type_name(spelled).const


def _named(reading: Reading, name: ir.Name, depth: int) -> Value | None:
    if local := name.local:
        value = local.value or (local.arguments[0] if local.arguments and len(local.arguments) == 1 else None)
        is_assigned = any(
            isinstance(node, ir.Assign) and isinstance(node.target, ir.Name) and node.target.local is local
            for node in reading.nodes
        )
        return constant(reading, value, depth) if value and _is_fixed(local.type) and not is_assigned else None
    if bound := dict(reading.where.names).get(name.text):
        return {"true": 1, "false": 0}.get(bound.name, integer(bound.name))
    found = reading.find(name)
    values: set[Value | None] = set()
    for fact in found.facts:
        if isinstance(fact, Enum):
            values.add(enumerator(reading, fact, name.last, depth))
        elif isinstance(fact, Variable) and _is_fixed(fact.type) and (fact.has(Trait.STATIC) or not found.owner):
            for defined in reading.cpp.definitions.of_variable(fact):
                inner = reading.cpp.reading(defined)
                value = inner.body.value
                values.add(constant(inner, value, depth) if value else None)
    for define in reading.cpp.bodies.alternatives(name.text, reading.body.path, name.line) if not found.facts else ():
        if define.parameters is None:
            values.add(_of_text(reading.cpp.read_text(f"return {define.body};", reading.where, name.line), depth))
    return values.pop() if len(values) == 1 else None
