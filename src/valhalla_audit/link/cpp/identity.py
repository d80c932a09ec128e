"""Keys for declarations and types that stay the same when lines move, from which frames get their numbers."""

from __future__ import annotations

from collections.abc import Iterator

from valhalla_audit.facts.cpp.schema import Class, Fact, Function, Trait
from valhalla_audit.link.cpp.program import Program
from valhalla_audit.link.cpp.types import Bindings, Type


def lasting_declaration(cpp: Program, fact: Fact) -> object:
    """A key for a declaration, from its file, scope, name and signature. Identical ones go by their order."""
    use = cpp.bodies.made_by.get(fact)
    said = _said(fact)
    twins = [each for each in cpp.catalogue.namesakes(fact) if each is fact or _said(each) == said]
    return said, twins.index(fact) if fact in twins else (fact.line if use is None else (use.name, use.arguments))


def _said(fact: Fact) -> object:
    if isinstance(fact, Function):
        signature: object = fact.qualifier, fact.parameters, fact.arguments, fact.has(Trait.CONST), bool(fact.body)
    else:
        signature = (fact.qualifier, fact.arguments) if isinstance(fact, Class) else None
    return fact.path, fact.scope, fact.name, signature


def lasting_type(cpp: Program, of: Type) -> object:
    arguments = [lasting_type(cpp, each) for each in of.arguments]
    return (
        lasting_declaration(cpp, of.cls) if of.cls else (of.name, of.kind),
        arguments,
        of.pointers,
        of.const,
        of.exact,
    )


def classes_in(this: Type | None, bindings: Bindings) -> Iterator[Class]:
    """The tree's classes that a calling context names, in template arguments too."""
    pending = [*filter(None, [this]), *(each for _, each in bindings)]
    for of in pending:
        pending += of.arguments
        if of.cls:
            yield of.cls
