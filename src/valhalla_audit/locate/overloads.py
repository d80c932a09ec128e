"""Tells which overload a symbol was compiled from, by the types of its parameters.

A demangled type has its aliases and template parameters resolved, and a written one has not. So types may show that
the two are the same, or that they cannot be, or neither.
"""

from collections.abc import Collection, Sequence
from typing import Literal

from valhalla_audit.facts.cpp.schema import Function, Trait
from valhalla_audit.facts.cpp.spelling import FUNDAMENTAL, TypeName, parameters, type_name
from valhalla_audit.locate.binary import BinarySymbol
from valhalla_audit.locate.demangled import own_parameters

Fit = Literal["same", "possible", "different"]

_BUILT_IN = FUNDAMENTAL - {"auto"}


def symbols_of(
    own: Collection[Function], overloads: Sequence[Function], symbols: Sequence[BinarySymbol]
) -> list[BinarySymbol]:
    """The symbols that may be those of one overload, given as its declarations and definitions."""
    likely = [each for each in symbols if any(found in own for found in _compiled_from(each.signature, overloads))]
    plain = [function for function in own if not function.template]
    same = {each.signature for each in likely for function in plain if _fit(each.signature, function) == "same"}
    # Each library has one symbol for a function that is no template, so with that found there, the rest are others'.
    settled = {(each.library, own_parameters(each.signature)[0]) for each in likely if each.signature in same}
    return [
        each
        for each in likely
        if each.signature in same or (each.library, own_parameters(each.signature)[0]) not in settled
    ]


def _compiled_from(signature: str, overloads: Sequence[Function]) -> list[Function]:
    """The overloads that a demangled signature may stand for: all of them, when it tells nothing."""
    fits = {function: _fit(signature, function) for function in overloads}
    same = [function for function in overloads if fits[function] == "same"]
    return same or [function for function in overloads if fits[function] == "possible"] or list(overloads)


def _fit(signature: str, function: Function) -> Fit:
    before, listed, after = own_parameters(signature)
    written, built = parameters(function.parameters), parameters(listed)
    is_instance = before.endswith(">") and not before.endswith(function.name)
    if not listed:
        return "possible"
    if ("const" in after.split()) != function.has(Trait.CONST):
        return "different"
    if any(each.variadic or _is_macro(each.type, each.name) for each in written):
        return "possible"
    if len(written) != len(built):
        return "different"
    fits = {_type_fit(type_name(ours.type), type_name(its.type)) for ours, its in zip(written, built, strict=True)}
    if "different" in fits:
        return "different"
    return "possible" if "possible" in fits or is_instance != bool(function.template) else "same"


def _is_macro(spelled: str, name: str) -> bool:
    """Whether a parameter looks like a macro, which may stand for any number of parameters."""
    return not name and spelled.partition("(")[0].isupper()


def _type_fit(written: TypeName, built: TypeName) -> Fit:
    if written.signature is not None or built.signature is not None:
        return "possible"
    ours, its = _shape(written), _shape(built)
    if ours == its and _arguments(written) == _arguments(built)[: len(written.last.arguments)]:
        return "same" if f"::{built.plain}".endswith(f"::{written.plain}") or _is_built_in(written) else "possible"
    # An alias may add a pointer or a reference, but can take none away.
    is_plainer = written.pointers > built.pointers or written.reference > built.reference
    return "different" if is_plainer or _is_built_in(written) else "possible"


def _shape(of: TypeName) -> tuple[object, ...]:
    """A type, normalised for comparison: `unsigned` is `unsigned int`, and a by-value `const` is dropped."""
    words = of.last.name.split()
    spelt = sorted(word for word in words if word != "int" and (word != "signed" or "char" in words))
    return spelt, of.pointers, of.reference, of.const and (of.reference or of.pointers > 0)


def _arguments(of: TypeName) -> list[object]:
    return [(_shape(each), each.last.arguments) for each in map(type_name, of.last.arguments)]


def _is_built_in(of: TypeName) -> bool:
    return bool(of.parts) and _BUILT_IN.issuperset(of.last.name.split())
