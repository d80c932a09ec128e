"""Searches that start from a word: the code that may use it, under that name or another."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.walk import descendants, expressions, head
from valhalla_audit.link.python.code import Code, Source
from valhalla_audit.link.python.part import Part
from valhalla_audit.link.python.scopes import Point, targets
from valhalla_audit.link.python.values import (
    Activation,
    Env,
    Library,
    NativeValue,
    Pending,
    Values,
)
from valhalla_audit.model.anchors import Step

_LOADERS = ("CDLL", "PyDLL", "WinDLL", "cdll", "pydll", "windll", "dlopen", "ctypeslib")


class ForeignCall(NamedTuple):
    """A symbol of a shared library, as Python spells it and as the library exports it."""

    python_name: str
    symbol: str
    path: str
    line: int
    mechanism: str


class Mentions(Part):
    def uses(self, native_name: str) -> Iterator[Step]:
        """The places that import or read the native object of this dotted name, and would fail without it."""
        word = native_name.rpartition(".")[2]
        for path in self.world.imports.mentioning(word):
            for node, env in self._names(bodies_spelling(self.world.imports.source(path).top, word)):
                found = self._meaning(node, env) if node.name == word and not _is_optional(env.point) else ()
                members = [each.callee if isinstance(each, Pending) else each for each in found]
                if any(isinstance(each, NativeValue) and each.native.name == native_name for each in members):
                    yield Step(path, node.line, env.code.name)

    def foreign_calls(self) -> Iterator[ForeignCall]:
        """The first use of each symbol of a shared library, in the modules that load one or name one that does."""
        imports = self.world.imports
        loaders = sorted({path for word in _LOADERS for path in imports.mentioning(word)})
        words = dict.fromkeys(name for path in loaders for name in self._libraries(imports.source(path)))
        seen = set()
        for path, word in [(each, name) for name in words for each in imports.mentioning(name)]:
            # Where the library is only passed on, no attribute of it is read, and the body need not be lowered.
            used = re.compile(rb"\b%s\b(?!\s*,)" % word.encode())
            for node, env in self._names(bodies_where(imports.source(path).top, partial(Code.matches, pattern=used))):
                if isinstance(node, py.Attribute) and head(node.value)[0] == word:
                    for each in self._meaning(node, env):
                        if isinstance(each, Library) and each.function and each not in seen:
                            seen.add(each)
                            name = f"{env.code.source.name}.{word}.{each.function}"
                            yield ForeignCall(name, each.function, path, node.line, each.mechanism)

    def _libraries(self, source: Source) -> Iterator[str]:
        """The variables and attributes that a module binds to a shared library, and its functions that return one."""
        loading = [code for word in _LOADERS for code in bodies_spelling(source.top, word)]
        using = [each for code in loading if code.is_function for each in bodies_spelling(source.top, code.short_name)]
        for code in dict.fromkeys([*loading, *using]):
            for point in code.scope.points:
                match point.statement:
                    case py.Assign([py.Name(name) | py.Attribute(name=name), *_], py.Call() | py.Attribute() as value):
                        pass
                    case py.Leave("return", py.Call() | py.Name() as value):
                        name = code.short_name
                    case _:
                        continue
                if any(
                    isinstance(each, Library) and not each.function
                    for each in self.value(value, Env(Activation.of(code), point))
                ):
                    yield name

    def _names(self, bodies: Iterable[Code]) -> Iterator[tuple[py.Import | py.Name | py.Attribute, Env]]:
        """The imports, names and attributes in some bodies."""
        for code in bodies:
            for point in code.scope.points:
                statement, env = point.statement, Env(Activation.of(code), point)
                if isinstance(statement, py.Import):
                    yield statement, env
                else:
                    yield from ((node, env) for node in _nodes(point) if isinstance(node, py.Name | py.Attribute))

    def _meaning(self, node: py.Import | py.Name | py.Attribute, env: Env) -> Values:
        if isinstance(node, py.Import):
            return self.world.imports.bound(node, env)
        if isinstance(node, py.Name):
            return self.value(node, env)
        return self.value(node.value, env).each(lambda owner: self.world.attributes.look(owner, node.name))


def bodies_spelling(code: Code, word: str) -> Iterator[Code]:
    return bodies_where(code, lambda child: child.spells(word))


def bodies_where(code: Code, wanted: Callable[[Code], bool]) -> Iterator[Code]:
    yield code
    for child in filter(wanted, (*code.children, *code.lambdas())):
        yield from bodies_where(child, wanted)


def _nodes(point: Point) -> Iterator[py.Syntax]:
    return descendants([expressions(point.statement), targets(point.statement)] if point.statement else [])


def _is_optional(point: Point) -> bool:
    """Whether a statement runs under `hasattr`, or under a handler for a missing name."""
    while header := point.block.parent:
        match header.statement:
            case py.Try(handlers=handlers) if point.block is header.blocks[0]:
                caught = [
                    node.name for node in descendants([each.type for each in handlers]) if isinstance(node, py.Name)
                ]
                if {"ImportError", "AttributeError"} & set(caught):
                    return True
            case py.If(branches):
                if any(
                    isinstance(node, py.Name) and node.name == "hasattr"
                    for node in descendants([each.test for each in branches])
                ):
                    return True
        point = header
    return False
