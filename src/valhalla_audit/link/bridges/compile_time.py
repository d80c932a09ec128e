"""What set-up code leaves to the compiler: constants, tests on types, casts that pick an overload, lists of types."""

import re

from msgspec import structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.spelling import parameters, type_name
from valhalla_audit.link.bridges.run import Run
from valhalla_audit.link.bridges.values import CodeValue, Exported, Text, Value
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.constants import constant
from valhalla_audit.link.cpp.types import PACK, Type
from valhalla_audit.model.condition import integer

MAX_LIST = 512

_PACK_SIZE = re.compile(r"sizeof ?\.\.\. ?\( ?(\w+) ?\)")
_TYPE_OF = re.compile(r"decltype\((\w+)\)(?:::(?:value|type))?")
_WORD = re.compile(r"\w+(?!\w| ?\.\.\.)")
_CATEGORIES = {
    "is_floating_point": ("float",),
    "is_integral": ("integer", "bool"),
    "is_arithmetic": ("float", "integer", "bool"),
}


def resolve(run: Run, spelled: str) -> Type:
    """A type, with Boost.Mp11's ways of counting and indexing worked out."""
    bound = dict(run.reading.where.names)

    def size(match: re.Match[str]) -> str:
        return str(len(bound[match[1]].arguments)) if match[1] in bound else match[0]

    spelled = _TYPE_OF.sub(lambda match: match[1] if match[1] in bound else match[0], _PACK_SIZE.sub(size, spelled))
    of = run.reading.type(spelled)
    count = integer(of.arguments[-1].name) if of.arguments else None
    if of.last == "mp_iota_c" and count is not None:
        return Type(PACK, arguments=tuple(Type(str(number)) for number in range(min(count, MAX_LIST))))
    if of.last in ("mp_at_c", "mp_at") and count is not None and count < len(of.arguments[0].arguments):
        return of.arguments[0].arguments[count]
    if of.last in ("tuple_element_t",) and (index := integer(of.arguments[0].name)) is not None:
        return standard.part(of.arguments[-1], index) or of
    return of


def unexpanded_pack(run: Run, spelled: str) -> tuple[str, tuple[Type, ...]] | None:
    """The name and members of a parameter pack that a name uses unexpanded, so that code round it must expand it."""
    packs = {name: of.arguments for name, of in run.origin.bindings if of.name == PACK}
    words = _WORD.findall(_PACK_SIZE.sub("", spelled)) if packs else ()
    return next(((word, packs[word]) for word in words if word in packs), None)


def number(run: Run, node: ir.Constant | ir.Unevaluated) -> int | None:
    if isinstance(node, ir.Unevaluated):
        return integer(resolve(run, node.spelled).name) if _PACK_SIZE.fullmatch(node.spelled) else None
    value = 0 if node.kind == "null" else constant(run.reading, node)
    return value if isinstance(value, int) else None


def default(run: Run, spelled: str) -> Value:
    """The value of a default argument. Facts keep no string's text, so only plain constants are known."""
    return {"true": 1, "false": 0, "nullptr": 0, "NULL": 0}.get(spelled, integer(spelled))


def named(run: Run, node: ir.Name) -> Text | int | None:
    """The value of a constant, or of one of the standard traits."""
    parts = type_name(node.spelled).parts
    trait = next((part for part in parts if part.name.startswith("is_") and part.arguments), None)
    if trait is None:
        value = constant(run.reading, node)
        return Text(value) if isinstance(value, str) else value if isinstance(value, int) else None
    name, given = trait.name.removesuffix("_v"), [resolve(run, each) for each in trait.arguments]
    if any(each.kind == "dependent" or not _is_understood(each) for each in given):
        return None
    if name == "is_same" and len(given) == 2:
        return int(given[0] == given[1])
    if name == "is_base_of" and len(given) == 2 and given[0].cls:
        return int(run.reading.cpp.names.derives(given[1], given[0].cls))
    return int(standard.category(given[0]) in _CATEGORIES[name]) if name in _CATEGORIES else None


def _is_understood(of: Type) -> bool:
    """Whether a type is surely itself, and not a library's alias of another."""
    is_alias = of.kind == "external" and (of.last.endswith(("_t", "type")) or "decltype" in of.name)
    return (not is_alias or bool(standard.category(of))) and all(map(_is_understood, of.arguments))


def is_about_types(run: Run, test: ir.Expression) -> bool:
    bound = {name for name, _ in run.origin.bindings}
    names = (node.spelled for node in ir.walk(test) if isinstance(node, ir.Name) and not node.local)
    is_plain = not any(isinstance(node, ir.Name) and node.local for node in ir.walk(test))
    return is_plain and any("<" in spelled and bound.intersection(_WORD.findall(spelled)) for spelled in names)


def is_checked(test: Value, node: ir.If) -> bool:
    """Whether a test only seems settled: a status that was run for its effects, or a flag that says 'done once'."""
    has_call = any(isinstance(each, ir.Call) for each in ir.walk(node.test))
    is_static = any(isinstance(each, ir.Name) and each.local and each.local.static for each in ir.walk(node.test))
    return has_call or is_static or isinstance(test, Exported)


def cast(run: Run, spelled: str, value: Value) -> Value:
    """A cast to a function's type picks one of its overloads."""
    signature = type_name(spelled).signature if isinstance(value, CodeValue) else None
    if not isinstance(value, CodeValue) or signature is None:
        return value
    types = tuple(run.reading.type(each.type) for each in parameters(signature))
    return structs.replace(
        value, signature=types, const=spelled.rstrip().removesuffix("noexcept").rstrip().endswith("const")
    )
