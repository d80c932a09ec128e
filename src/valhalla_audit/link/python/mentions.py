"""Searches that start from a word: the code that may use it, under that name or another."""

from __future__ import annotations

from collections.abc import Iterator

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.walk import descendants, expressions, head, leaves
from valhalla_audit.link.frames import Frame
from valhalla_audit.link.python.code import Code
from valhalla_audit.link.python.frames import ClassFrame, CodeFrame
from valhalla_audit.link.python.part import Part
from valhalla_audit.link.python.scopes import Point, targets
from valhalla_audit.link.python.values import (
    ANY_ARGUMENTS,
    Activation,
    Class,
    Env,
    Instance,
    NativeValue,
    one,
)
from valhalla_audit.model.anchors import Step

_MAX_RENAMINGS = 3
_MAX_FILES_FOR_ALIAS = 100


class Mentions(Part):
    def callers(self, word: str, path: str = "") -> Iterator[Frame]:
        for code in self._bodies(word):
            yield CodeFrame(self.world, Activation.of(code))
        if path.endswith(".py"):
            yield from self._inherited_callers(word, path)

    def uses(self, native_name: str) -> Iterator[Step]:
        """The places that import or read the native object of this dotted name, and would fail without it."""
        word = native_name.rpartition(".")[2]
        for path in self.world.imports.mentioning(word):
            for code in _bodies_spelling(self.world.imports.source(path).top, word):
                for point in code.scope.points:
                    if not _is_optional(point):
                        yield from self._uses_at(native_name, word, Env(Activation.of(code), point))

    def _uses_at(self, native_name: str, word: str, env: Env) -> Iterator[Step]:
        statement = env.point.statement
        parts = (
            [statement]
            if isinstance(statement, py.Import)
            else statement and [expressions(statement), targets(statement)]
        )
        for node in descendants(parts):
            match node:
                case py.Import(name=name, line=line) if name == word:
                    found = self.world.imports.bound(node, env)
                case py.Name(name, line) if name == word:
                    found = self.value(node, env)
                case py.Attribute(owner, name, line) if name == word:
                    found = self.value(owner, env).each(lambda each: self.world.attributes.look(each, word))
                case _:
                    continue
            members = [getattr(each, "callee", each) for each in found]
            if any(isinstance(each, NativeValue) and each.native.name == native_name for each in members):
                yield Step(env.path, line, env.code.name)

    def _bodies(self, word: str) -> Iterator[Code]:
        """The bodies that mention the word, or a name or attribute that is bound to something with it."""
        imports = self.world.imports
        searches = dict.fromkeys([(word, path) for path in imports.mentioning(word)], 0)
        pending, seen = list(searches), set[Code]()
        for name, path in pending:
            for code in _bodies_spelling(imports.source(path).top, name):
                points = [point for point in code.scope.points if _mentions(point, name)]
                if points and not code.is_class and code not in seen:
                    seen.add(code)
                    yield code
                renamings = searches[name, path] + 1
                for alias, shared in (each for point in points for each in _aliases(point, code, name)):
                    elsewhere = imports.mentioning(alias) if shared else []
                    for other in [path, *elsewhere] if len(elsewhere) <= _MAX_FILES_FOR_ALIAS else [path]:
                        if renamings <= _MAX_RENAMINGS and (alias, other) not in searches:
                            searches[alias, other] = renamings
                            pending.append((alias, other))

    def _inherited_callers(self, word: str, path: str) -> Iterator[Frame]:
        """For the classes of a file that define a method: their own nodes, and their ancestors' methods run on them."""
        for method in self.world.imports.source(path).top.functions_spelling(word):
            if method.short_name == word and method.parent and method.parent.is_class:
                instance = Instance(Class.of(method.parent))
                yield ClassFrame(self.world, Instance(instance.cls, ANY_ARGUMENTS), called=ANY_ARGUMENTS)
                for ancestor in self.world.classes.ancestry(instance.cls)[1:]:
                    for code in ancestor.code.children if isinstance(ancestor, Class) else ():
                        if code.is_function and code.spells(f".{word}"):
                            yield from self.world.entries.frames(
                                self.world.attributes.special(one(instance), code.short_name)
                            )


def _bodies_spelling(code: Code, word: str) -> Iterator[Code]:
    yield code
    for child in (*code.children, *code.lambdas()):
        if child.spells(word):
            yield from _bodies_spelling(child, word)


def _mentions(point: Point, word: str) -> bool:
    statement = point.statement
    if isinstance(statement, py.Import):
        return statement.name == word and bool(statement.alias)
    nodes = descendants([expressions(statement), targets(statement)] if statement else [])
    return any(
        node.value == word if isinstance(node, py.Constant) else node.name == word
        for node in nodes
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
