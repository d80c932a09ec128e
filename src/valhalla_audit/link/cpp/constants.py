"""Constant folding: the string or number that a C++ expression always has.

`fold` does the operators, and leaves names and calls to its caller. `constant` and `settled` resolve those too.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Enum, Trait, Variable
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.reading import Reader, Reading
from valhalla_audit.link.cpp.targets import targets
from valhalla_audit.link.cpp.writers import initialisers, writers
from valhalla_audit.link.cpp.writes import changes_to
from valhalla_audit.model.condition import calculate, integer

Value = str | int | float
Leaf = Callable[[ir.Expression, int], Value | None]
"""Gives the value of a literal, a name, a call or a `sizeof`. It passes on the depth if it folds something in turn."""

MAX_DEPTH = 32
MAX_FOLDED_LINES = 8  # of a function whose result is worked out
MAX_LENGTH = 100_000  # of a string that is put together

_FLOAT_OPERATIONS = {"+": float.__add__, "-": float.__sub__, "*": float.__mul__, "/": float.__truediv__}


def fold(node: ir.Expression, leaf: Leaf, depth: int = 0) -> Value | None:
    """The value of an expression whose operands `leaf` gives; None when it is not fixed."""
    if (depth := depth + 1) > MAX_DEPTH:
        return None
    match node:
        case ir.Cast(operand=inner) | ir.Braces(items=(inner,)):
            return fold(inner, leaf, depth)
        case ir.Unary():
            return apply(node.op, fold(node.operand, leaf, depth))
        case ir.Binary():
            left = fold(node.left, leaf, depth)
            is_open = left is not None or node.op in ("&&", "||")
            return combine(node.op, left, fold(node.right, leaf, depth)) if is_open else None
        case ir.Conditional():
            test = fold(node.test, leaf, depth)
            return None if test is None else fold(node.otherwise if test == 0 else node.then, leaf, depth)
    return leaf(node, depth)


def apply(op: str, value: Value | None) -> Value | None:
    """A unary operator."""
    if isinstance(value, int | float) and op in ("-", "+", "!"):
        return {"-": -value, "+": value, "!": int(not value)}[op]
    return ~value if isinstance(value, int) and op == "~" else None


def combine(op: str, left: Value | None, right: Value | None) -> Value | None:
    """A binary operator. One operand may settle `&&` or `||` alone."""
    if op in ("&&", "||") and any(isinstance(each, int) and bool(each) == (op == "||") for each in (left, right)):
        return int(op == "||")
    if isinstance(left, int) and isinstance(right, int):
        return calculate(op, left, right)
    if isinstance(left, str) and isinstance(right, str):
        return left + right if op == "+" and len(left) + len(right) <= MAX_LENGTH else None
    if isinstance(left, str | None) or isinstance(right, str | None) or (op, right) == ("/", 0):
        return None
    return _FLOAT_OPERATIONS[op](float(left), float(right)) if op in _FLOAT_OPERATIONS else None


def constant(reading: Reading, node: ir.Expression, depth: int = 0) -> Value | None:
    """A string or a number, through named constants, enumerators and macros; None when it is not fixed."""
    return fold(node, partial(_leaf, reading), depth)


def _leaf(reading: Reading, node: ir.Expression, depth: int) -> Value | None:
    match node:
        case ir.Constant():
            return _literal(node)
        case ir.Name():
            return _named(reading, node, depth)
        case ir.Call(callee=ir.Member(name="c_str" | "data") as callee, arguments=()):
            return constant(reading, callee.base, depth)
        case ir.Call(callee=ir.Name() as name, arguments=(only,)) if standard.category(reading.type(name.spelled)):
            return constant(reading, only, depth)
    return None


def settled(reading: Reading, node: ir.Expression) -> Value | None:
    """As `constant`, but also folding calls of short functions, and globals that nothing in the tree writes."""
    return fold(node, partial(_settled_leaf, reading, {}))


def never_written(cpp: Reader, variable: Variable, depth: int = 0) -> int | None:
    """The number that a global starts with, when nothing in the tree can change it."""
    of = cpp.names.type(variable.type, cpp.names.where(variable))
    is_number = of.kind == "enum" or standard.category(of) in ("bool", "integer")
    match initialisers(cpp, variable) if is_number and not of.pointers and "volatile" not in variable.type else []:
        case [(reading, ir.Expression() as initial)] if isinstance(value := constant(reading, initial, depth), int):
            return None if writers(cpp, variable, 0).gaps else value
    return None


def _settled_leaf(
    reading: Reading, given: Mapping[ir.Declare, Value | None], node: ir.Expression, depth: int
) -> Value | None:
    """`given` has the locals of a function that is being folded."""
    if isinstance(node, ir.Name) and node.local and node.local in given:
        return None if changes_to(reading, node.local) else given[node.local]
    if (value := _leaf(reading, node, depth)) is not None:
        return value
    if isinstance(node, ir.Name) and not node.local:
        found = reading.find(node)
        lasting = [each for each in found.variables if each.has(Trait.STATIC) or not found.owner]
        return never_written(reading.cpp, lasting[0], depth) if lasting else None
    if not isinstance(node, ir.Call) or not isinstance(node.callee, ir.Name):
        return None
    arguments = [fold(each, partial(_settled_leaf, reading, given), depth) for each in node.arguments]
    selection = reading.select(node) if None not in arguments else None
    called = targets(reading, selection) if selection and selection.functions else None
    if not called or len(called.callees) != 1 or called.reason or called.callees[0].function.length > MAX_FOLDED_LINES:
        return None
    inner = reading.cpp.reading(called.callees[0].function)
    locals_ = dict(zip(inner.body.parameters, arguments, strict=False))
    # Each call costs a quarter of the depth, so that a function which calls itself twice stays cheap.
    return _returned(inner, inner.body.block.statements, locals_, depth + MAX_DEPTH // 4)


def _returned(
    reading: Reading, statements: Sequence[ir.Statement], given: dict[ir.Declare, Value | None], depth: int
) -> Value | None:
    """What statements return, when they only declare, choose and return."""
    leaf, pending = partial(_settled_leaf, reading, given), list(statements)[::-1]
    while pending:
        match node := pending.pop():
            case ir.Block():
                pending += node.statements[::-1]
            case ir.Declare(value=ir.Expression() as value) | ir.Declare(arguments=(value,)):
                given[node] = fold(value, leaf, depth)
            case ir.If() if (test := fold(node.test, leaf, depth)) is not None:
                pending += filter(None, [node.otherwise if test == 0 else node.then])
            case ir.Return(value=ir.Expression() as value):
                return fold(value, leaf, depth)
            case _:
                break
    return None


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
        is_fixed = _is_fixed(local.type) and not (type_name(local.type).pointers and changes_to(reading, local))
        return constant(reading, value, depth) if value and is_fixed else None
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
