"""What the standard library's templates do with the types that they are given."""

from valhalla_audit.link.cpp.types import Type

INT = Type("int")
BOOL = Type("bool")
FLOAT = Type("double")
NULL = Type("nullptr_t")
TEXT = Type("char", pointers=1, const=True)
STRING = Type("std::string")
CALLABLE = Type("function", "function")
ITERATOR = "std::iterator"

SMART_POINTERS = frozenset({"shared_ptr", "unique_ptr", "weak_ptr", "auto_ptr"})
MAKERS = {"make_shared": "std::shared_ptr", "make_unique": "std::unique_ptr", "allocate_shared": "std::shared_ptr"}
PASS_THROUGH = frozenset({"move", "forward", "ref", "cref", "as_const", "max", "min", "next", "prev", "exchange"})

EMPLACING = frozenset({"emplace", "emplace_back", "emplace_front", "emplace_hint", "emplace_after", "try_emplace"})

_HOLDERS = SMART_POINTERS | {"optional", "iterator", "reference_wrapper", "atomic"}
_SEQUENCES = frozenset({
    "vector", "list", "deque", "array", "set", "unordered_set", "multiset", "queue", "stack", "priority_queue",
    "initializer_list", "span", "forward_list", "valarray", "unordered_multiset",
})  # fmt: skip
_MAPS = frozenset({"map", "unordered_map", "multimap", "unordered_multimap"})
_STRINGS = frozenset({"string", "string_view", "basic_string", "wstring"})
_OTHERS = frozenset({"pair", "tuple", "function", "stringstream", "ostringstream", "ostream", "ofstream", "ifstream"})
_POINTER_CASTS = frozenset({"dynamic_pointer_cast", "static_pointer_cast", "const_pointer_cast"})
_FINDERS = frozenset(
    {"begin", "end", "cbegin", "cend", "rbegin", "rend", "find", "lower_bound", "upper_bound", "erase"}
)
_SEARCHES = frozenset({"find", "find_if", "find_if_not", "max_element", "min_element", "lower_bound", "upper_bound"})
_INTEGERS = frozenset(
    {"char", "short", "int", "long", "signed", "unsigned", "size_t", "ssize_t", "ptrdiff_t", "wchar_t"}
)


def is_standard(of: Type) -> bool:
    known = _HOLDERS | _SEQUENCES | _MAPS | _STRINGS | _OTHERS
    return of.kind == "external" and (of.name.startswith("std::") or of.name in known)


# What the system's headers call one type, where pointers have 64 bits.
_SYNONYMS = {
    "unsigned char": ("uchar", "u_char", "uint8_t"),
    "unsigned short": ("ushort", "u_short", "uint16_t", "unsigned short int"),
    "unsigned int": ("uint", "u_int", "uint32_t", "unsigned"),
    "unsigned long": ("ulong", "u_long", "uint64_t", "size_t", "uintptr_t", "unsigned long int"),
    "signed char": ("int8_t",),
    "short": ("int16_t", "short int"),
    "int": ("int32_t", "signed", "signed int"),
    "long": ("int64_t", "ssize_t", "ptrdiff_t", "intptr_t", "long int"),
}
_USUAL = {synonym: name for name, synonyms in _SYNONYMS.items() for synonym in synonyms}


def usual_name(of: Type) -> str:
    return _USUAL.get(of.last, of.last)


def category(of: Type) -> str:
    """`bool`, `integer`, `float` or `string` for a value of such a type; otherwise empty."""
    name = of.last
    if of.kind != "external" or of.pointers:
        return "string" if name == "char" and of.pointers == 1 else ""
    if name in _STRINGS:
        return "string"
    if name.split(" ")[-1] in ("float", "double"):
        return "float"
    is_sized = name.removeprefix("u").startswith("int") and name.endswith("_t")
    return "bool" if name == "bool" else "integer" if is_sized or name.split(" ")[0] in _INTEGERS else ""


def alternatives(of: Type) -> list[Type]:
    """The types that `std::conditional_t` may choose; for any other type, itself."""
    if of.last == "conditional_t" and not of.cls and len(of.arguments) == 3:
        return [each for chosen in of.arguments[1:] for each in alternatives(chosen)]
    return [of]


def is_container(of: Type) -> bool:
    return of.kind == "external" and not of.pointers and (of.last in _SEQUENCES or of.last in _MAPS)


def is_map(of: Type) -> bool:
    return is_container(of) and of.last in _MAPS


def contents(of: Type) -> tuple[Type, ...]:
    """The types of the objects that a standard container holds by value, and so builds and destroys."""
    if of.pointers or not is_standard(of) or of.last in ("span", "initializer_list"):
        return ()
    if of.last in ("pair", "tuple", "variant"):
        return of.arguments
    return of.arguments[: 2 if of.last in _MAPS else int(of.last in _SEQUENCES or of.last == "optional")]


def takes_position(container: Type, method: str) -> bool:
    """Whether the first argument of `emplace`, or of one of its kin, says where."""
    is_ordered = container.last in ("vector", "list", "deque")
    return method in ("emplace_hint", "emplace_after") or (method == "emplace" and is_ordered)


def held(of: Type) -> Type | None:
    """What `*` and `->` give on a smart pointer, an optional or an iterator."""
    return of.arguments[0] if of.kind == "external" and of.last in _HOLDERS and of.arguments else None


def element(of: Type) -> Type | None:
    """What a range-for yields."""
    if of.pointers:
        return of.pointed(-1)
    if of.kind != "external" or not of.arguments:
        return None
    if of.last in _MAPS:
        return Type("std::pair", arguments=of.arguments[:2])
    return of.arguments[0] if of.last in _SEQUENCES else None


def subscript(of: Type) -> Type | None:
    """What `[]` gives on a pointer or a standard container."""
    if of.last in _MAPS and not of.pointers:
        return of.arguments[1] if of.arguments[1:] else None
    return element(of) or (inner.pointed(-1) if (inner := held(of)) else None)


def part(of: Type, number: int) -> Type | None:
    """A member of a pair or a tuple."""
    return of.arguments[number] if of.last in ("pair", "tuple") and number < len(of.arguments) else None


def method_result(of: Type, name: str) -> Type | None:
    """The type that a method of a standard class returns; None if it is not known."""
    inner = held(of)
    if inner and name in ("get", "release"):
        return inner.pointed(of.last in SMART_POINTERS)
    if inner and name in ("value", "value_or", "load"):
        return inner
    if name in ("lock", "shared_from_this") and of.arguments:
        return Type("std::shared_ptr", arguments=of.arguments)
    if name in ("size", "length", "count"):
        return Type("size_t")
    if name in ("empty", "has_value"):
        return BOOL
    if category(of) == "string" or name == "str":
        return TEXT if name in ("c_str", "data") else STRING if name in ("substr", "append", "str") else None
    if name == "at":
        return subscript(of)
    item = element(of)
    if item and name in _FINDERS:
        return Type(ITERATOR, arguments=(item,))
    if item and name == "data":
        return item.pointed(1)
    return item if name in ("front", "back", "top", "emplace_back") else None


def function_result(name: str, explicit: tuple[Type, ...], given: list[Type | None]) -> Type | None:
    """The type that a standard function returns, from its `explicit` template arguments and its arguments' types."""
    first = given[0] if given else None
    if explicit and (name in MAKERS or name in _POINTER_CASTS):
        return Type(MAKERS.get(name, "std::shared_ptr"), arguments=explicit[:1])
    if name in PASS_THROUGH or name in _SEARCHES:
        return first
    if name == "get" and explicit:
        return (first and part(first, int(explicit[0].name))) if explicit[0].name.isdecimal() else explicit[0]
    if name in ("begin", "end") and first:
        return method_result(first, name)
    if name in ("make_pair", "make_tuple") and all(given):
        return Type(f"std::{name[5:]}", arguments=tuple(filter(None, given)))
    return {"to_string": STRING, "bind": CALLABLE}.get(name)
