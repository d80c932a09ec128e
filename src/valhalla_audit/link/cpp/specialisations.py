"""Which specialisations of a class template may be the one for some template arguments."""

from __future__ import annotations

from typing import NamedTuple

from valhalla_audit.facts.cpp.schema import Class, Trait
from valhalla_audit.facts.cpp.spelling import NamePart
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.program import Program
from valhalla_audit.link.cpp.types import DEPENDENT, Bindings, Type, Where, outer_scope


class Fit(NamedTuple):
    """A specialisation that may apply, with its own template parameters bound.

    `is_sure` says that the arguments are known well enough to rule the general template out.
    """

    cls: Class
    bindings: Bindings
    is_sure: bool


@memoised("fact", [])
def fitting(cpp: Program, of: Type) -> list[Fit]:
    general = of.cls
    if not general or not of.arguments or (general.has(Trait.SPECIALISED) and not general.template):
        return []
    named = cpp.catalogue.named(general.name)
    special = [each for each in named if type(each) is Class and each.arguments]
    fits = [_fit(cpp, each, of.arguments) for each in special if outer_scope(each) == outer_scope(general)]
    return [each for each in fits if each]


def _fit(cpp: Program, special: Class, given: tuple[Type, ...]) -> Fit | None:
    where = Where(special.path, outer_scope(special), names=tuple((name, DEPENDENT) for name in special.template))
    wanted = cpp.names.arguments(NamePart("", special.arguments), where)
    bound: dict[str, Type] = {}
    agreed: list[bool | None] = [True if len(wanted) == len(given) else None]
    for spelled, pattern, argument in zip(special.arguments, wanted, given, strict=False):
        if spelled.strip() in special.template and spelled.strip() not in bound:
            bound[spelled.strip()] = argument
        else:
            agreed.append(_agrees(bound.get(spelled.strip(), pattern), argument))
    return None if False in agreed else Fit(special, tuple(bound.items()), None not in agreed)


def _agrees(pattern: Type, argument: Type) -> bool | None:
    """Whether an argument matches a pattern. None if unknown: an outside name may be an alias, a parameter anything."""
    if pattern.kind == "dependent" and pattern.pointers > argument.pointers and _is_settled(argument):
        return False
    if "dependent" in (pattern.kind, argument.kind):
        return None
    if (pattern.name, pattern.pointers) != (argument.name, argument.pointers):
        return False if _is_settled(pattern) + _is_settled(argument) == 2 or _differ(pattern, argument) else None
    inner = [_agrees(*pair) for pair in zip(pattern.arguments, argument.arguments, strict=False)]
    return False if False in inner else None if None in inner else True


def _is_settled(of: Type) -> bool:
    """Whether a type's name is known to be no alias of another."""
    is_literal = of.name in ("true", "false") or of.name[:1].isdigit()
    return of.kind in ("class", "enum") or is_literal or bool(standard.category(of.plain()))


def _differ(one: Type, other: Type) -> bool:
    """Qualified names are seldom aliases of one another, as enumerators never are."""
    return all(_is_settled(each) or "::" in each.name for each in (one, other)) and one.last != other.last
