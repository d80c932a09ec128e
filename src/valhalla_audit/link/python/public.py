"""What a tree's packages offer to their users, in the order in which a user would meet it."""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterator
from itertools import count
from typing import TYPE_CHECKING

from valhalla_audit.link.frames import Frame
from valhalla_audit.link.python.part import GLANCED_CALLS
from valhalla_audit.link.python.values import (
    ANY_ARGUMENTS,
    Class,
    Decorated,
    Function,
    Instance,
    Module,
    NativeValue,
    Value,
    Values,
    one,
)

if TYPE_CHECKING:
    from valhalla_audit.link.python.interpreter import Interpreter

_TEST = r"tests?|tests?_\w+|\w+_tests?|conftest"
_TESTS = re.compile(_TEST, re.IGNORECASE)
_SCRIPTS = re.compile(rf"{_TEST}|setup|conf|noxfile|docs?|examples?|samples?|bench(marks?)?", re.IGNORECASE)


class PublicNames:
    """One walk. Shallow modules come first, each with its classes; among equals, those that more files name."""

    def __init__(self, world: Interpreter) -> None:
        self._world = world
        self._pending: list[tuple[int, int, int, str, Value]] = []
        self._order = count()
        self._seen: set[object] = set()
        self._functions: list[Value] = []

    def callables(self) -> Iterator[tuple[str, Frame]]:
        """Each once, under the first name that reaches it. The methods of private classes that they return are last."""
        for root in self._roots():
            self._add(root.name, root, 0)
        yield from self._walk()
        for function in list(self._functions):
            for cls in self._returned(function):
                self._add(cls.code.name, cls, 1)
        yield from self._walk()

    def _roots(self) -> list[Module]:
        layout, imports = self._world.layout, self._world.imports
        stems = [stem for stem in layout.packages() if not layout.is_secondary(layout.path(stem))]
        stems = [stem for stem in stems if not stem or _is_public(layout.name(stem))]
        stems = [stem for stem in stems if not any(map(_SCRIPTS.fullmatch, re.split("[/-]", stem)))]
        stems = [stem for stem in stems if layout.is_package(stem)] or stems
        return [imports.at(stem) for stem in sorted(stems, key=lambda stem: (stem.count("/"), stem))]

    def _add(self, name: str, owner: Value, depth: int) -> None:
        if owner not in self._seen:
            self._seen.add(owner)
            is_root = isinstance(owner, Module) and not depth
            renown = len(self._world.index.snapshot.files if is_root else self._naming(name))
            heapq.heappush(self._pending, (depth, -renown, next(self._order), name, owner))

    def _naming(self, name: str) -> list[str]:
        return self._world.index.mentioning(name.rpartition(".")[2])

    def _walk(self) -> Iterator[tuple[str, Frame]]:
        entries = self._world.entries
        while self._pending:
            depth, _, _, prefix, owner = heapq.heappop(self._pending)
            for name in filter(_is_public, entries.members(owner)):
                dotted = f"{prefix}.{name}"
                values = self._offered(owner, name, dotted)
                for value in values:
                    if isinstance(value, Module | Class | NativeValue):
                        self._add(dotted, value, depth + _is_module(value))
                    elif isinstance(value, Function | Decorated):
                        self._functions.append(value)
                for frame in entries.frames(values.where(lambda each: not _is_module(each)))[:1]:
                    if frame.symbol not in self._seen:
                        self._seen.add(frame.symbol)
                        yield dotted, frame

    def _offered(self, owner: Value, name: str, dotted: str) -> Values:
        """A member, unless it is only there for the owner's own use."""
        is_plain = isinstance(owner, Module) and not self._world.layout.is_package(owner.stem)

        def belongs(value: Value) -> bool:
            match value:
                case Module():
                    return value.name == dotted and not _TESTS.fullmatch(name)
                case NativeValue() if _is_module(value):
                    return not is_plain
                case Class(code) | Function(code) | Decorated(Function(code)) if is_plain:
                    assert isinstance(owner, Module)
                    return code.source is owner.source or code.in_function or not _is_public(code.name)
            return True

        return self._world.entries.member(one(owner), name).where(belongs)

    def _returned(self, function: Value) -> list[Class]:
        world = self._world
        made = world.memo.within(GLANCED_CALLS, lambda: world.calls.result(one(function), ANY_ARGUMENTS))
        return [each.cls for each in made if isinstance(each, Instance) and not each.cls.code.in_function]


def _is_public(dotted: str) -> bool:
    return all(part.isidentifier() and part[0] != "_" for part in dotted.split("."))


def _is_module(value: Value) -> bool:
    return isinstance(value, Module) or (isinstance(value, NativeValue) and value.native.kind == "module")
