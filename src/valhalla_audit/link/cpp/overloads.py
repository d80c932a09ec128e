"""Choose among overloads by what is known of the arguments. What is not known rules nothing out."""

from collections.abc import Sequence
from functools import lru_cache

from valhalla_audit.facts.cpp.schema import Function, Trait
from valhalla_audit.facts.cpp.spelling import parameters, type_name
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.definitions import Definitions, passing, spelled_signature
from valhalla_audit.link.cpp.names import Names
from valhalla_audit.link.cpp.types import PACK, Type, Where

BRACES = Type("{}")
_SAME, _DERIVED, _DEDUCED, _CONVERTED, _UNKNOWN, _CONSTRUCTED, _NONE = 12, 10, 9, 6, 3, 2, -1
_FEW = 8  # overloads, which are quicker to rank than to look up
_KEPT = 2**12  # sets of overloads
_NUMBERS = ("bool", "integer", "float")


def accepts(function: Function, count: int, defaults: int) -> bool:
    """Whether a function can take `count` arguments, when `defaults` of its parameters have a default."""
    listed = parameters(function.parameters)
    is_variadic = bool(listed) and listed[-1].variadic
    return len(listed) - is_variadic - defaults <= count and (is_variadic or count <= len(listed))


def by_count(functions: Sequence[Function], count: int | None) -> list[Function]:
    """The functions that can take `count` arguments. A definition has the defaults of its declaration."""
    return list(functions if count is None else _by_count(tuple(functions), count))


@lru_cache(maxsize=_KEPT)
def _by_count(functions: tuple[Function, ...], count: int) -> list[Function]:
    defaults: dict[tuple[object, ...], int] = {}
    signatures = [spelled_signature(function) if len(functions) > 1 else () for function in functions]
    for function, signature in zip(functions, signatures, strict=True):
        own = sum(bool(parameter.default) for parameter in parameters(function.parameters))
        defaults[signature] = max(own, defaults.get(signature, 0))
    return [f for f, signature in zip(functions, signatures, strict=True) if accepts(f, count, defaults[signature])]


def distinct(functions: Sequence[Function]) -> int:
    """How many overloads these declarations and definitions are."""
    return _distinct(tuple(functions)) if len(functions) > 1 else 1


@lru_cache(maxsize=_KEPT)
def _distinct(functions: tuple[Function, ...]) -> int:
    return len({(function.scope[-1:], spelled_signature(function)) for function in functions})


def differ_in_passing(functions: Sequence[Function], definitions: Definitions) -> bool:
    """Whether overloads in one build differ in `const` or `&&`, as `f(T &&)` and `f(const T &)` do."""
    return len(functions) > 1 and len(set(map(passing, functions))) > 1 and not definitions.exclusive(functions)


def best(
    names: Names, functions: Sequence[Function], given: Sequence[Type | None], owner: Type | None, const: bool
) -> list[Function]:
    """The overloads that no other beats. `const` says that the object called on is."""
    ranks = {}
    if len(functions) > _FEW and given and given[0]:
        # Nothing beats an exact match, so only those whose first parameter has the same name need be ranked.
        alike = _by_first_parameter(names, tuple(functions), owner).get(given[0].last, ())
        ranks = {each: row for each in alike if min(row := _ranks(names, each, given, owner)) == _SAME}
    ranks = ranks or {function: _ranks(names, function, given, owner) for function in functions}
    functions = list(ranks)
    viable = [function for function in functions if _NONE not in ranks[function]] or list(functions)
    viable = [one for one in viable if not any(_beats(ranks[other], ranks[one]) for other in viable)]
    if all(each and each.kind != "dependent" for each in given):
        viable = [function for function in viable if not function.has(Trait.TEMPLATE)] or viable
    twins = {spelled_signature(function)[1:] for function in viable if function.has(Trait.CONST) == const}
    return [f for f in viable if f.has(Trait.CONST) == const or spelled_signature(f)[1:] not in twins]


def _ranks(names: Names, function: Function, given: Sequence[Type | None], owner: Type | None) -> list[int]:
    """How well each argument fits its parameter."""
    where, listed, row = _where(names, function, owner), parameters(function.parameters), []
    for number, argument in enumerate(given):
        parameter = listed[min(number, len(listed) - 1)] if listed else None
        if parameter and not parameter.variadic:
            row.append(_rank(names, argument, names.type(parameter.type, where)))
        elif argument is None:
            row.append(_UNKNOWN)
        else:
            row.append(_CONSTRUCTED if parameter and parameter.type == "..." else _DEDUCED - 1)
    return row


@memoised("fact", {})
def _by_first_parameter(names: Names, functions: tuple[Function, ...], owner: Type | None) -> dict[str, list[Function]]:
    found: dict[str, list[Function]] = {}
    for function in functions:
        for first in parameters(function.parameters)[:1]:
            found.setdefault(names.type(first.type, _where(names, function, owner)).last, []).append(function)
    return found


def _where(names: Names, function: Function, owner: Type | None) -> Where:
    return names.where(function, owner if owner and function.has(Trait.MEMBER) else None)


def deduce(
    function: Function, owner: Type | None, explicit: Sequence[Type], given: Sequence[Type | None]
) -> dict[str, Type]:
    """A function template's arguments: those written, then those that a parameter such as `const T &` gives away."""
    skipped = len(owner.cls.template) if owner and owner.cls and not function.has(Trait.MEMBER) else 0
    own = function.template[skipped:]
    bound = dict(zip(own, explicit, strict=False))
    if function.pack in bound:
        position = own.index(function.pack)
        bound = dict(zip(own[:position], explicit, strict=False))
        bound[function.pack] = Type(PACK, arguments=tuple(explicit[position:]))
    for parameter, argument in zip(parameters(function.parameters), given, strict=False):
        spelled = type_name(parameter.type)
        if argument is None or argument is BRACES or parameter.variadic:
            continue
        pairs = [(spelled.plain, argument.plain().pointed(argument.pointers - spelled.pointers))]
        if spelled.last.name == argument.last:
            pairs += zip(spelled.last.arguments, argument.arguments, strict=False)
        bound |= {name: value for name, value in pairs if name in own and name not in bound}
    return bound


def instantiated(
    names: Names, functions: Sequence[Function], explicit: tuple[Type, ...], owner: Type | None
) -> list[Function]:
    """The functions that `f<explicit...>` means: the full specialisation for these arguments, or else the templates."""
    general = [each for each in functions if each.has(Trait.TEMPLATE) and not each.has(Trait.SPECIALISED)]
    special = [each for each in functions if each.has(Trait.SPECIALISED)]
    if any(map(names.is_open, explicit)):
        return general + special or list(functions)

    def shape(function: Function) -> list[Type]:
        where = names.where(function, owner, tuple(deduce(function, owner, explicit, ()).items()))
        return [
            names.type(each, where) for each in (function.returns, *(p.type for p in parameters(function.parameters)))
        ]

    # One that spells no arguments of its own is known by its signature.
    fitting = [f for f in special if names.is_for(f, explicit) or (not f.arguments and shape(f) in map(shape, general))]
    return fitting or general or list(functions)


def _beats(one: list[int], other: list[int]) -> bool:
    return one != other and all(map(int.__ge__, one, other))


def _rank(names: Names, given: Type | None, wanted: Type) -> int:
    if given is None or given.kind == "dependent":
        return _UNKNOWN
    if given is BRACES:
        return _NONE if wanted.kind == "dependent" else _CONVERTED if standard.is_container(wanted) else _UNKNOWN
    if wanted.kind == "dependent":
        return _NONE if wanted.pointers > given.pointers and _is_known(given) else _DEDUCED + bool(wanted.pointers)
    mine, theirs = standard.category(given), standard.category(wanted)
    if given is standard.NULL:
        takes_null = wanted.pointers or wanted.last in standard.SMART_POINTERS or wanted.last == "function"
        return _CONVERTED if takes_null else _NONE if theirs else _CONSTRUCTED
    if given.pointers == wanted.pointers and (rank := _related(names, given, wanted)) is not None:
        return rank
    if mine and theirs:
        if (mine in _NUMBERS) != (theirs in _NUMBERS):
            return _CONSTRUCTED if given.pointers and theirs == "bool" else _NONE
        return _NONE if mine == "string" and wanted.pointers else _CONVERTED + (mine == theirs)
    if (given.kind == "enum" and theirs in _NUMBERS) or (
        given.pointers and (wanted.name == "void" or theirs == "bool")
    ):
        return _CONVERTED - 1
    if given.kind == "function" or given.last == "function":
        is_callable = wanted.kind == "function" or wanted.last == "function"
        return _DERIVED if is_callable else _NONE if _is_known(wanted) and not wanted.cls else _CONSTRUCTED
    if not _is_known(given) or not _is_known(wanted):
        return _UNKNOWN
    if wanted.pointers:
        return _CONSTRUCTED if mine == "integer" else _NONE  # the literal 0 is a pointer too
    if wanted.last == "optional" and wanted.arguments:
        return min(_rank(names, given, wanted.arguments[0]), _CONVERTED - 1)
    return _CONSTRUCTED if _converts(names, given, wanted) else _NONE


def _related(names: Names, given: Type, wanted: Type) -> int | None:
    """The rank of a type against itself, a base, or the same template; None for unrelated types."""
    if wanted.cls and given.cls:
        distance = next((n for n, each in enumerate(names.ancestors(given)) if each.cls is wanted.cls), None)
        if distance != 0:
            return None if distance is None else max(_DERIVED - distance, _CONVERTED)
    elif given.last != wanted.last or given.kind != wanted.kind:
        return None
    inner = [_rank(names, *pair) for pair in zip(given.arguments, wanted.arguments, strict=False)]
    if given.last in standard.SMART_POINTERS and inner:
        return _NONE if inner[0] == _CONSTRUCTED else inner[0]
    is_other = any(rank in (_NONE, _CONSTRUCTED, _CONVERTED) for rank in inner)
    return (
        _NONE
        if is_other and given.last != "function"
        else min([_SAME, *(max(rank, _DERIVED) if rank > _UNKNOWN else _CONVERTED for rank in inner)])
    )


def _is_known(of: Type) -> bool:
    return of.kind in ("class", "enum") or bool(standard.category(of.plain())) or standard.is_standard(of)


def _converts(names: Names, given: Type, wanted: Type) -> bool:
    """Whether a constructor or a conversion operator may turn one into the other."""
    if wanted.cls:
        constructors = by_count(names.member(wanted, wanted.cls.name).functions, 1)
        for constructor in constructors:
            taken = names.type(parameters(constructor.parameters)[0].type, names.where(constructor, wanted))
            if constructor.has(Trait.EXPLICIT) or taken.cls is wanted.cls:
                continue
            if taken.cls is None and _rank(names, given, taken) != _NONE:
                return True
            if taken.cls and given.cls and names.derives(given, taken.cls):
                return True
    if given.cls and not given.pointers:
        return bool(names.member(given, f"operator {wanted.last}").facts) or any(
            not b.cls for b in names.ancestors(given)
        )
    return given.last in standard.SMART_POINTERS and wanted.last in standard.SMART_POINTERS
