"""Whether the code that is handed an object can change it, going by its declaration."""

import re
from collections.abc import Sequence
from enum import IntEnum

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function, Trait
from valhalla_audit.facts.cpp.spelling import parameters, type_name
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.reading import Reading, Selection

Taker = ir.Call | ir.New | ir.Braces | ir.Declare | ir.Initialise

_REFERENCE_TO_POINTER = re.compile(r"^[^<(]*\(\s*\*\s*&")  # `void (*&)()`
_TAKING_REFERENCES = frozenset({
    "tie", "ref", "addressof", "forward_as_tuple", "getline", "from_chars", "advance", "call_once", "back_inserter",
    "front_inserter", "inserter", "erase", "erase_if",
})  # fmt: skip
_FILLING = frozenset({
    "memcpy", "memmove", "memset", "strcpy", "strncpy", "strcat", "sprintf", "snprintf", "fill", "fill_n", "copy",
    "copy_n", "copy_if", "transform", "generate", "iota", "sort", "stable_sort", "reverse", "replace", "rotate",
})  # fmt: skip
_READING_METHODS = frozenset({
    "size", "length", "empty", "count", "contains", "find", "at", "front", "back", "top", "begin", "end", "cbegin",
    "cend", "rbegin", "rend", "lower_bound", "upper_bound", "c_str", "data", "get", "load", "value", "value_or",
    "has_value", "substr", "compare", "str", "capacity",
})  # fmt: skip
_CHANGING_METHODS = (
    "clear", "erase", "pop", "resize", "append", "replace", "remove", "merge", "splice", "sort", "reverse", "unique",
    "fill", "release", "extract", "emplace", "fetch_", "compare_exchange", "test_and_set",
)  # fmt: skip


class Access(IntEnum):
    """What code may do to an object that it is handed. Of several overloads, the greatest stands for all."""

    READS = 0
    UNKNOWN = 1
    WRITES = 2


def is_open_reference(spelled: str) -> bool:
    """Whether a type is a reference that can be written through. `T *&` is one, whatever it points to."""
    if _REFERENCE_TO_POINTER.search(spelled):
        return True
    name = type_name(spelled)
    end = spelled.rpartition(">")[2]
    return name.reference and not ("const" in end.rpartition("*")[2] if name.pointers else name.const)


def declared_type(reading: Reading, node: ir.Name | ir.Member) -> str:
    """A variable's type as it is spelled; empty when the variable is not known."""
    if isinstance(node, ir.Name) and node.local:
        return node.local.type
    return next((each.type for each in reading.find(node).variables), "")


def is_const(reading: Reading, node: ir.Name | ir.Member) -> bool:
    spelled = declared_type(reading, node)
    return type_name(spelled).const and "*" not in spelled.rpartition(">")[2]


def of_extraction(node: ir.Binary, reading: Reading) -> Access:
    """What `a >> b` does to `b`: a stream writes it, and a shift only reads it."""
    source = node.left
    while isinstance(source, ir.Binary) and source.op == ">>":
        source = source.left
    if isinstance(source, ir.Name) and source.last in ("cin", "wcin"):
        return Access.WRITES
    of = reading.type_of(source)
    if isinstance(source, ir.Binary) or (of and (standard.category(of) or of.kind == "enum")):
        return Access.READS
    return Access.WRITES if of and "stream" in of.last else Access.UNKNOWN


def of_result(node: ir.Return, reading: Reading) -> Access:
    """What a `return` lets the caller do to the returned object."""
    around = [each for each in reading.lambdas if node in ir.walk(each.body, lambdas=False)]
    function = around[0] if around else reading.cpp.function_at(reading.body.path, node.line)
    return Access.WRITES if function and is_open_reference(function.returns) else Access.READS


def of_receiver(call: ir.Call, reading: Reading) -> Access:
    """What a method call may do to its object."""
    name, selection = ir.called_name(call), reading.select(call)
    if selection.functions:
        return Access.READS if all(f.has(Trait.CONST | Trait.STATIC) for f in selection.functions) else Access.WRITES
    if selection.pointer or name in _READING_METHODS:
        return Access.READS
    if selection.receiver and standard.is_standard(selection.receiver):
        return Access.WRITES if name.startswith(_CHANGING_METHODS) else Access.READS
    return Access.UNKNOWN


def of_argument(taker: Taker, position: int, reading: Reading) -> Access:
    """What a call or a construction may do to an argument itself. To write it takes a reference."""
    field = declared_type(reading, _field(taker)) if isinstance(taker, ir.Initialise) else ""
    if type_name(field).reference:
        return Access.WRITES if is_open_reference(field) else Access.READS
    selection = _selected(reading, taker)
    if (declared := _parameter_types(selection, position)) is not None:
        return max(_by_reference(spelled, is_generic) for spelled, is_generic in declared)
    name = selection.name.rpartition("::")[2]
    if name in _TAKING_REFERENCES and not selection.receiver:
        return Access.WRITES
    # C has no references, but a macro from outside the tree may assign what it is given.
    is_c_function = reading.body.path.endswith(".c") and not name.rpartition("_")[2].isupper()
    return Access.READS if is_c_function or _only_reads(taker, selection, position) else Access.UNKNOWN


def of_elements(taker: Taker, position: int, reading: Reading) -> Access:
    """What a call or a construction may do to what an argument points to."""
    selection = _selected(reading, taker)
    if (declared := _parameter_types(selection, position)) is not None:
        is_open = any(not type_name(spelled).const and spelled != "..." for spelled, _ in declared)
        return Access.WRITES if is_open else Access.READS
    if selection.name.removeprefix("std::") in _FILLING:
        return Access.UNKNOWN if position else Access.WRITES
    return Access.READS if _only_reads(taker, selection, position) else Access.UNKNOWN


def of_array(taker: Taker, position: int, argument: ir.Name | ir.Member, reading: Reading) -> Access:
    """As `of_elements` for an argument that is an array, which is passed as a pointer. Any other is only read."""
    return of_elements(taker, position, reading) if "[" in declared_type(reading, argument) else Access.READS


def _field(node: ir.Initialise) -> ir.Name:
    return ir.Name(node.line, node.name, node.name)


def _arguments(taker: Taker) -> Sequence[ir.Expression]:
    return taker.items if isinstance(taker, ir.Braces) else taker.arguments or ()


def _selected(reading: Reading, taker: Taker) -> Selection:
    if isinstance(taker, ir.Call):
        return reading.select(taker)
    if isinstance(taker, ir.Initialise):
        of = reading.type_of(_field(taker)) or reading.type(taker.name)
    else:
        of = reading.type(taker.type)
    return Selection(of.name, result=of) if of.pointers else reading.construct(of, _arguments(taker))


def _parameter_types(selection: Selection, position: int) -> list[tuple[str, bool]] | None:
    """The parameter's type in each overload, and whether that is deduced. None when there is no declaration."""
    action = selection.pointer
    if isinstance(action, ir.Name) and action.local:
        action = action.local.value
    if isinstance(action, ir.Lambda):
        return [(each.type, "auto" in each.type) for each in action.parameters[position:][:1]] or None
    return [_parameter_type(function, position) for function in selection.functions] or None


def _parameter_type(function: Function, position: int) -> tuple[str, bool]:
    declared = parameters(function.parameters)
    spelled = declared[min(position, len(declared) - 1)].type if declared else "..."
    return spelled, type_name(spelled).plain in (*function.template, "auto")


def _by_reference(spelled: str, is_deduced: bool) -> Access:
    if not is_open_reference(spelled):
        return Access.READS
    if "&&" not in spelled.rpartition(">")[2]:
        return Access.WRITES
    return Access.UNKNOWN if is_deduced else Access.READS  # it is forwarded, or else only moved from


def _only_reads(taker: Taker, selection: Selection, position: int) -> bool:
    """Whether undeclared code is known only to read: the standard library, a conversion, or a kin of `printf`."""
    of = selection.receiver or selection.result
    is_plain = of is not None and (standard.is_standard(of) or bool(standard.category(of) or of.pointers))
    if not selection.pointer and (is_plain or selection.name.startswith(("std::", "__builtin"))):
        return True
    if (made := selection.constructs) and (made.kind != "external" or made.name == "auto"):
        return made.kind != "dependent"
    if isinstance(taker, ir.Call) and isinstance(taker.callee, ir.Name) and ir.is_hint(taker.callee):
        return True
    before = _arguments(taker)[:position]
    is_formatted = any(isinstance(each, ir.Constant) and each.kind == "string" and "%" in each.value for each in before)
    return is_formatted and "scanf" not in selection.name
