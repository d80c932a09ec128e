"""Find the uses of a native object, and the calls through ctypes or cffi.

Each search starts from a word in the index, and evaluates only the code that spells it or a name that it was assigned
to.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.extract import CALLS
from valhalla_audit.facts.python.walk import descendants, expressions, head
from valhalla_audit.link.python.code import Code
from valhalla_audit.link.python.interpreter.part import Part
from valhalla_audit.link.python.scopes import ProgramPoint, targets
from valhalla_audit.link.python.values import (
    Activation,
    Class,
    Decorated,
    Env,
    Function,
    NativeValue,
    Partial,
    Pending,
    SharedLibrary,
    Value,
    Values,
)
from valhalla_audit.model.anchors import Step

MAX_HANDOVERS = 6  # from the call that loads a library to the variable through which it is used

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
                if native_name in map(_native_name, members):
                    yield Step(path, node.line, env.code.name)

    def foreign_calls(self) -> Iterator[ForeignCall]:
        """The first use of each symbol of a shared library, in the modules that name something which holds one."""
        imports, seen = self.world.imports, set[str]()
        for path, word in [(each, name) for name in self._handles() for each in imports.mentioning(name)]:
            # Where the library is only passed on, no attribute of it is read, and the body need not be lowered.
            used = re.compile(rb"\b%s\b(?!\s*,(?!\s*[\"']))" % word.encode())
            for code in bodies_where(imports.source(path).top, partial(Code.matches, pattern=used)):
                for node, env in _selections(code, word):
                    for each in self.value(node, env):
                        if isinstance(each, SharedLibrary) and each.function and each.function not in seen:
                            seen.add(each.function)
                            name = f"{env.code.source.name}.{word}.{each.function}"
                            yield ForeignCall(name, each.function, path, node.line, each.mechanism)

    def _handles(self) -> list[str]:
        """The variables and attributes that hold a shared library, and the functions that return one."""
        imports = self.world.imports
        found = dict.fromkeys(["lib"] if imports.marked(CALLS + "set_source") else [])  # of a module that cffi builds
        fresh = [*_LOADERS, *found]
        for _ in range(MAX_HANDOVERS):
            holding = (
                name for word in fresh for path in imports.mentioning(word) for name in self._holders(path, word)
            )
            fresh = [name for name in dict.fromkeys(holding) if name not in found]
            found |= dict.fromkeys(fresh)
        return list(found)

    def _holders(self, path: str, word: str) -> Iterator[str]:
        """What a module's statements that spell a word store a shared library in."""
        used = re.compile(rb"(?:=|return|import)[^=\n]*\b%s\b(?!\.\w+\()|%s\.LoadLibrary" % ((word.encode(),) * 2))
        source = self.world.imports.source(path)
        for code in bodies_where(source.top, partial(Code.matches, pattern=used)) if used.search(source.text) else ():
            for point in code.scope.points:
                env = Env(Activation.of(code), point)
                match point.statement:
                    case py.Assign([py.Name(name) | py.Attribute(name=name), *_], value) if value:
                        pass
                    case py.Leave("return", value) if value:
                        name = code.short_name
                    case py.Import(name=imported, alias=alias) as statement if imported == word and alias:
                        yield from [alias] * _has_library(self.world.imports.bound(statement, env))
                        continue
                    case _:
                        continue
                spelt = (getattr(node, "name", "") for node in descendants(value))
                if word in spelt and _has_library(self.value(value, env)):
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


def _has_library(values: Values) -> bool:
    return any(isinstance(each, SharedLibrary) and not each.function for each in values)


def _selections(code: Code, word: str) -> Iterator[tuple[py.Attribute | py.Subscript | py.Call, Env]]:
    """`word.name`, `word["name"]` and `getattr(word, "name")`."""
    for point in code.scope.points:
        for node in _nodes(point):
            match node:
                case (
                    py.Attribute(owner)
                    | py.Subscript(owner, py.Constant())
                    | py.Call(py.Name("getattr"), [py.Argument(owner), *_])
                ):
                    if head(owner)[0] == word:
                        yield node, Env(Activation.of(code), point)


def _native_name(value: Value) -> str:
    if isinstance(value, Partial | Decorated):
        return _native_name(value.callee if isinstance(value, Partial) else value.function)
    if isinstance(value, Function | Class):
        return value.code.name if value.code.source.is_cython else ""
    return value.native.name if isinstance(value, NativeValue) else ""


def bodies_spelling(code: Code, word: str) -> Iterator[Code]:
    return bodies_where(code, lambda child: child.spells(word))


def bodies_where(code: Code, wanted: Callable[[Code], bool]) -> Iterator[Code]:
    yield code
    for child in filter(wanted, (*code.children, *code.lambdas())):
        yield from bodies_where(child, wanted)


def _nodes(point: ProgramPoint) -> Iterator[py.Syntax]:
    return descendants([expressions(point.statement), targets(point.statement)] if point.statement else [])


def _is_optional(point: ProgramPoint) -> bool:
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
