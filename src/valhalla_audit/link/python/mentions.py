"""Searches that start from a word: the code that may use it, under that name or another."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.walk import descendants, expressions, head, leaves
from valhalla_audit.link.frames import Frame
from valhalla_audit.link.python.code import Code, Source
from valhalla_audit.link.python.frames import CodeFrame
from valhalla_audit.link.python.part import Part
from valhalla_audit.link.python.scopes import Point, targets
from valhalla_audit.link.python.values import (
    Activation,
    Class,
    Const,
    Env,
    Foreign,
    Instance,
    Library,
    Mark,
    NativeValue,
    Pending,
    Values,
    one,
)
from valhalla_audit.model.anchors import Step

_MAX_RENAMINGS = 3
_MAX_FILES_FOR_ALIAS = 100
_LOADERS = ("CDLL", "PyDLL", "WinDLL", "cdll", "pydll", "windll", "dlopen", "ctypeslib")


class ForeignCall(NamedTuple):
    """A symbol of a shared library, as Python spells it and as the library exports it."""

    python_name: str
    symbol: str
    path: str
    line: int
    mechanism: str


class Mentions(Part):
    def callers(self, word: str, definition: Code | None) -> Iterator[Frame]:
        words = [] if word.startswith("__") and word.endswith("__") else [word]
        for code in [definition] if definition else self.world.imports.defining(word):
            if code.is_class:
                yield self.world.entries.of_code(code)
        if definition and definition.parent and definition.parent.is_class:
            cls = Class.of(definition.parent)
            yield self.world.entries.of_code(cls.code)
            # A convention leads straight from the callers; the base's methods would lead to those of every heir.
            is_conventional = any(word in each.runs for each in self.world.rules.convention)
            if not is_conventional:
                yield from self._inherited_callers(word, cls)
            if is_conventional or not words:
                words.insert(0, cls.code.short_name)
        for each in words:
            for code in self._bodies(each):
                frame = CodeFrame(self.world, Activation.of(code))
                yield frame
                yield from (hop.target for hop in frame.expand().hops if _is_given(hop.target, word))

    def uses(self, native_name: str) -> Iterator[Step]:
        """The places that import or read the native object of this dotted name, and would fail without it."""
        word = native_name.rpartition(".")[2]
        for path in self.world.imports.mentioning(word):
            for node, env in self._names(_bodies_spelling(self.world.imports.source(path).top, word)):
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
            for node, env in self._names(_bodies_where(imports.source(path).top, partial(Code.matches, pattern=used))):
                if isinstance(node, py.Attribute) and head(node.value)[0] == word:
                    for each in self._meaning(node, env):
                        if isinstance(each, Library) and each.function and each not in seen:
                            seen.add(each)
                            name = f"{env.code.source.name}.{word}.{each.function}"
                            yield ForeignCall(name, each.function, path, node.line, each.mechanism)

    def _libraries(self, source: Source) -> Iterator[str]:
        """The variables and attributes that a module binds to a shared library, and its functions that return one."""
        loading = [code for word in _LOADERS for code in _bodies_spelling(source.top, word)]
        using = [each for code in loading if code.is_function for each in _bodies_spelling(source.top, code.short_name)]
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

    def _bodies(self, word: str) -> Iterator[Code]:
        """The bodies that mention the word, or a name or attribute that is bound to something with it."""
        imports = self.world.imports
        searches = dict.fromkeys([(word, path) for path in imports.mentioning(word)], 0)
        pending, seen = list(searches), set[Code]()
        for name, path in pending:
            for code in _bodies_spelling(imports.source(path).top, name):
                points = [point for point in code.scope.points if _mentions(point, name)]
                if (
                    not code.is_class
                    and code not in seen
                    and any(self._may_be_code(name, code, each) for each in points)
                ):
                    seen.add(code)
                    yield code
                renamings = searches[name, path] + 1
                for alias, shared in (each for point in points for each in _aliases(point, code, name)):
                    elsewhere = imports.mentioning(alias) if shared else []
                    for other in [path, *elsewhere] if len(elsewhere) <= _MAX_FILES_FOR_ALIAS else [path]:
                        if renamings <= _MAX_RENAMINGS and (alias, other) not in searches:
                            searches[alias, other] = renamings
                            pending.append((alias, other))

    def _may_be_code(self, word: str, code: Code, point: Point) -> bool:
        """Whether a statement's use of a word can lead anywhere: far cheaper to find out than all that a body calls."""
        env = Env(Activation.of(code), point)
        for node in _nodes(point):
            if isinstance(node, py.Comprehension | py.Lambda | py.Conditional):
                return True  # they bind or narrow names of their own
            if isinstance(node, py.Constant) and node.value == word:
                return True
            meaning = self._meaning(node, env) if isinstance(node, py.Name | py.Attribute) and node.name == word else ()
            if any(not isinstance(each, Mark | Foreign | Const) for each in meaning):
                return True
        return False

    def _inherited_callers(self, word: str, cls: Class) -> Iterator[Frame]:
        """The ancestors' methods that name a method, run on its class, and the heirs' overrides."""
        entries, special = self.world.entries, self.world.attributes.special
        for ancestor in self.world.classes.ancestry(cls)[1:]:
            for code in ancestor.code.children if isinstance(ancestor, Class) else ():
                if code.is_function and code.spells(f".{word}"):
                    yield from entries.frames(special(one(Instance(cls)), code.short_name))
        for heir in self.world.classes.heirs(cls) if word.startswith("__") else ():
            yield entries.of_code(heir.code)
            yield from entries.frames(special(one(Instance(heir)), word))


def _is_given(frame: Frame, word: str) -> bool:
    """Whether a frame was handed something of that name, which it may then call."""
    given = frame.activation.arguments if isinstance(frame, CodeFrame) else None
    return any(each.spelling() == word for values in given or () for each in values)


def _bodies_spelling(code: Code, word: str) -> Iterator[Code]:
    return _bodies_where(code, lambda child: child.spells(word))


def _bodies_where(code: Code, wanted: Callable[[Code], bool]) -> Iterator[Code]:
    yield code
    for child in filter(wanted, (*code.children, *code.lambdas())):
        yield from _bodies_where(child, wanted)


def _nodes(point: Point) -> Iterator[py.Syntax]:
    return descendants([expressions(point.statement), targets(point.statement)] if point.statement else [])


def _mentions(point: Point, word: str) -> bool:
    statement = point.statement
    if isinstance(statement, py.Import):
        return statement.name == word and bool(statement.alias)
    return any(
        node.value == word if isinstance(node, py.Constant) else node.name == word
        for node in _nodes(point)
        if isinstance(node, py.Name | py.Attribute | py.Constant)
    )


def _aliases(point: Point, code: Code, word: str) -> Iterator[tuple[str, bool]]:
    """The names that outlive a statement and may then stand for the word, and whether other modules can import them."""
    match point.statement:
        case py.Import(alias=alias) if alias:
            yield alias, not code.node
        case py.Assign(patterns, value) if value and (not code.is_function or head(value)[0] == word):
            for leaf in (leaf for pattern in patterns for leaf in leaves(pattern)):
                if isinstance(leaf, py.Attribute) or (isinstance(leaf, py.Name) and not code.is_function):
                    yield leaf.name, not code.node
        case py.Evaluate(py.Call(arguments=[*_, py.Argument(py.Constant(str(key))), py.Argument(value)])):
            if key.isidentifier() and head(value)[0] == word and not code.node:
                yield key, True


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
