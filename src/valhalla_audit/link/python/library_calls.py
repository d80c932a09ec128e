"""Find every operator implementation that the tree's Python registers through a library's functions.

    lib = Library("ns", "IMPL")
    lib.impl("add", add_cpu, "CPU")

The search goes by words, and follows aliases and the tree's own wrapper functions. `interpreter/library.py` models a
single such call.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from msgspec import Struct

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.walk import descendants, dotted, head
from valhalla_audit.link.python.code import Code, Source
from valhalla_audit.link.python.interpreter.core import Interpreter
from valhalla_audit.link.python.interpreter.library import Registering
from valhalla_audit.link.python.mentions import bodies_where
from valhalla_audit.link.python.values import (
    Activation,
    Arguments,
    Class,
    Decorated,
    Env,
    Foreign,
    Function,
    Partial,
    Value,
    Values,
    passing,
)
from valhalla_audit.model.anchors import Step

MAX_HELPERS = 3  # between a call and the library
_MAX_ROUNDS = 4


class LibraryCall(Struct, frozen=True, array_like=True):
    """One registration: the id of its `[[registry]]` table, the operator's key, and the back end's label.

    `line` has the key, and `targets` are the definitions of what is registered, each with the steps to its name.
    """

    table: str
    key: str
    overload: str
    label: str
    path: str
    line: int
    end_line: int
    targets: tuple[tuple[Step, tuple[Step, ...]], ...] = ()


class _Use(Struct):
    """A call, or the application of a decorator to `defined`."""

    node: py.Expression
    env: Env
    defined: Code | None = None


class LibraryCalls:
    """The search for such calls, in rounds.

    A function that registers what it is given is a helper, and its name is one more word for the next round.
    """

    def __init__(self, world: Interpreter) -> None:
        self._world = world
        self._words = {name.rpartition(".")[2] for name in world.library.tables}
        self._helpers: set[Code] = set()

    def all(self) -> list[LibraryCall]:
        imports, found = self._world.imports, dict[LibraryCall, None]()
        done: set[str] = set()
        for _ in range(_MAX_ROUNDS):
            fresh, done = self._words - done, set(self._words)
            for path in sorted({path for word in fresh for path in imports.mentioning(word)}):
                found |= dict.fromkeys(self._in_file(imports.source(path), fresh))
        return list(found)

    def _in_file(self, source: Source, words: set[str]) -> Iterator[LibraryCall]:
        for point in source.top.scope.points:
            match point.statement:
                case py.Import(name=name, alias=alias) if alias and name in words:
                    self._words.add(alias)
                case py.Assign([py.Name(alias)], py.Name() | py.Attribute() as value) if head(value)[0] in words:
                    self._words.add(alias)
        either = "|".join(sorted(map(re.escape, words)))
        used = re.compile(rf"(?:{either})\(|@[\w.]*(?:{either})\s".encode())
        for code in bodies_where(source.top, lambda each: each.matches(used)) if used.search(source.text) else ():
            for use in _uses(Activation.of(code), words):
                if code.is_function and self._returns_decorator(use):
                    self._words.add(code.short_name)
                for call in self._made(use, 0):
                    yield from self._placed(call, use)
                    if not call.keys and code.is_function:
                        self._add_helper(code)

    def _returns_decorator(self, use: _Use) -> bool:
        is_returned = not use.defined and isinstance(use.env.point.statement, py.Leave)
        made = self._world.evaluation.of(use.node, use.env) if is_returned else ()
        return any(isinstance(each, Foreign) and each.is_waiting for each in made)

    def _add_helper(self, code: Code) -> None:
        self._helpers.add(code)
        if code.in_function and code.parent:
            self._add_helper(code.parent)
        elif not code.short_name.startswith("__"):
            self._words.add(code.short_name)

    def _made(self, use: _Use, depth: int) -> Iterator[Registering]:
        world, node, env = self._world, use.node, use.env
        callees = world.evaluation.of(node.function if isinstance(node, py.Call) and not use.defined else node, env)
        for call in world.calls.invocations(callees.where(self._may_register), Arguments()):
            arguments = call.arguments.then(self._arguments(use))
            if isinstance(call.callee, Foreign):
                yield from world.library.calls(call.callee, arguments)
            elif isinstance(call.callee, Function) and depth < MAX_HELPERS:
                run = world.calls.activation(call.callee, arguments)
                for inner in _uses(run, self._words | run.code.scope.binders.keys()):
                    yield from self._made(inner, depth + 1)

    def _arguments(self, use: _Use) -> Arguments:
        if use.defined:
            return passing(self._world.calls.given_to(use.node, use.defined, use.env))
        assert isinstance(use.node, py.Call)
        return self._world.evaluation.arguments(use.node, use.env)

    def _may_register(self, callee: Value) -> bool:
        if isinstance(callee, Foreign):
            return callee.name in self._world.library.tables
        return _code_of(callee) in self._helpers or (isinstance(callee, Partial) and self._may_register(callee.callee))

    def _placed(self, call: Registering, use: _Use) -> Iterator[LibraryCall]:
        path, first = use.env.path, head(use.node)[1]
        last = max(getattr(node, "line", first) for node in descendants(use.node))
        last += (
            len(use.node.arguments) if isinstance(use.node, py.Call) and last > first else 0
        )  # literals have no line
        last = use.defined.symbol.line if use.defined else last
        snapshot, targets = self._world.index.snapshot, tuple(_definitions(call.target))
        for key, overload in call.keys:
            named = re.compile(rf"\b{re.escape(key.rpartition(':')[2])}\b")
            lines = range(first, max(last, first + 1) + 1)
            line = next((each for each in lines if named.search(snapshot.line(path, each))), first)
            for label in call.labels:
                yield LibraryCall(call.table.id, key, overload, label, path, line, max(last, line), targets)


def _uses(run: Activation, words: set[str]) -> Iterator[_Use]:
    for node, point in run.code.nodes():
        if type(node) is py.Call and head(node.function)[0] in words:
            yield _Use(node, Env(run, point))
    for child in run.code.children:
        for decorator in child.decorators:
            if child.point and head(decorator)[0] in words and (dotted(decorator) or isinstance(decorator, py.Call)):
                yield _Use(decorator, Env(run, child.point), child)


def _code_of(value: Value) -> Code | None:
    if isinstance(value, Partial | Decorated):
        return _code_of(value.callee if isinstance(value, Partial) else value.function)
    return value.code if isinstance(value, Function | Class) else None


def _definitions(values: Values) -> Iterator[tuple[Step, tuple[Step, ...]]]:
    for value, trail in values.flows:
        if code := _code_of(value):
            yield Step(code.source.path, code.symbol.line, code.short_name), trail[:1]
