"""The lasting names of C++ frames."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.extract import key_of
from valhalla_audit.facts.cpp.schema import Class, Fact, Function, Trait
from valhalla_audit.index.reads import Input
from valhalla_audit.link.cpp.types import Bindings, Type
from valhalla_audit.link.frames import Identity

if TYPE_CHECKING:
    from valhalla_audit.link.cpp.resolver import CppFrame, CppResolver


def identify(frame: CppFrame) -> Identity:
    """A definition goes by its signature, and so keeps its name when lines move. A part of a body has only its line."""
    cpp, path, this, bindings = frame.cpp, frame.symbol.path, frame.this, frame.bindings
    if frame.part:
        this, bindings = frame.part.this, frame.part.where.names
        words = [getattr(node, "spelled", "") for node in ir.walk(frame.root or frame.part.body.block)]
        own: object = frame.symbol, frame.part.where.scope, words, frame.part.lambda_number(frame.root)
    else:
        assert frame.fact
        own = _declaration(cpp, frame.fact)
    classes = list(_classes(this, bindings))
    inputs = [Input.TEXT.of(path), *(Input.DECLARED.of(key_of(each)) for each in classes)]
    context = this and _type(cpp, this), [(name, _type(cpp, each)) for name, each in bindings], frame.key
    is_plain = not (this or bindings or frame.key or frame.part)
    is_written = bool(frame.function) and frame.fact not in cpp.bodies.made_by
    return Identity(
        (own, context),
        home=path if is_plain else f"{classes[0].path if classes else path} in context",
        subject=f"{classes[0].name if classes else ''} {frame.key}",
        is_definition=is_plain and is_written,
        inputs=tuple(inputs),
        cites=(path,) * bool(frame.part),
    )


def _declaration(cpp: CppResolver, fact: Fact) -> object:
    """Declarations of one file that agree in all this are told apart by their order."""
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


def _type(cpp: CppResolver, of: Type) -> object:
    arguments = [_type(cpp, each) for each in of.arguments]
    return _declaration(cpp, of.cls) if of.cls else (of.name, of.kind), arguments, of.pointers, of.const, of.exact


def _classes(this: Type | None, bindings: Bindings) -> Iterator[Class]:
    pending = [*filter(None, [this]), *(each for _, each in bindings)]
    for of in pending:
        pending += of.arguments
        if of.cls:
            yield of.cls
