"""The kernels that a body starts without calling them: it names one, or hands on a functor."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.extract import GIVEN, KERNEL
from valhalla_audit.facts.cpp.schema import Function, MacroUse, Trait
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.index.reads import Input, Read
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.reading import Reading, Selection
from valhalla_audit.link.cpp.types import Type, Where, qualified
from valhalla_audit.model.patterns import GLOB_OF_CPP_END, Patterns
from valhalla_audit.templates.kernels import Launcher

if TYPE_CHECKING:
    from valhalla_audit.link.cpp.resolver import CppResolver

_QUALIFIED = re.compile(r"(?:[A-Za-z_]\w*::)*([A-Za-z_]\w*)")


class Launches:
    def __init__(self, cpp: CppResolver, launchers: Sequence[Launcher]) -> None:
        self._cpp = cpp
        self._launchers = [(Patterns(each.call, GLOB_OF_CPP_END), each) for each in launchers]
        self._lasts = {name.rpartition("::")[2] for each in launchers for name in each.call}
        self._known: dict[str, tuple[bool, Read]] = {}

    def launcher(self, name: str) -> Launcher | None:
        if name.rpartition("::")[2] not in self._lasts:
            return None
        return next((each for names, each in reversed(self._launchers) if name in names), None)

    def may_be_kernel(self, word: str) -> bool:
        """Asked of every name of every body, and so kept apart from the memo."""
        known = self._known.get(word)
        if known is None:
            keys = KERNEL + word, GIVEN + word
            is_offered = any(map(self._cpp.index.defining_unnoted, keys))
            known = self._known[word] = is_offered, Read(tuple(map(Input.OFFERED.of, keys)))
        self._cpp.index.reads.current.add(known[1])
        return known[0]

    def named(self, reading: Reading, spelled: str) -> Iterator[tuple[str, Selection]]:
        """The kernels that a name is, or that stand among its template arguments, each with its last name."""
        for found in _QUALIFIED.finditer(spelled):
            if self.may_be_kernel(found[1]):
                functions = self._cpp.names.lookup(type_name(found[0]), reading.where).functions
                if kernels := tuple(filter(self.is_kernel, functions)):
                    yield (
                        found[1],
                        Selection(qualified(kernels[0]), kernels, bindings=self._given(reading, spelled, kernels[0])),
                    )

    def is_kernel(self, function: Function) -> bool:
        return any(each.has(Trait.KERNEL) for each in self._cpp.definitions.of(function))

    def _given(self, reading: Reading, spelled: str, kernel: Function) -> tuple[tuple[str, Type], ...]:
        last = type_name(spelled).last
        given = self._cpp.names.arguments(last, reading.where) if last.name == kernel.name else ()
        return tuple(zip(kernel.template, given, strict=False))

    def functors(self, reading: Reading, node: ir.Name, method: str) -> Iterator[Selection]:
        """A method of the class that is a launcher's first template argument."""
        for given in self._cpp.names.arguments(type_name(node.spelled).last, reading.where)[:1]:
            yield from (each for of in standard.alternatives(given) for each in self.methods(of, method))

    def methods(self, of: Type, name: str) -> Iterator[Selection]:
        found = self._cpp.names.member(of, name)
        if found.functions:
            yield Selection(qualified(found.functions[0]), tuple(found.functions), found.owner, receiver=of.plain())


def registered_under(reading: Reading, key: Function) -> Iterator[tuple[MacroUse, str, Selection]]:
    """For a function that names itself to look its own work up: those that a macro pairs with it, one for each device.

    `REGISTER(relu, CUDA, relu_cuda)` outside functions, and `DISPATCH(relu, x)` inside `relu`, are such a pair.
    """
    cpp = reading.cpp
    uses = (use for facts in cpp.catalogue.offering(GIVEN + key.name) for use in facts.uses)
    for use in cpp.catalogue.active([use for use in uses if key.name in use.arguments and use.function is None]):
        for spelled in (each.lstrip("&") for each in use.arguments[use.arguments.index(key.name) + 1 :]):
            name = type_name(spelled)
            if functions := cpp.names.lookup(name, Where(use.path, use.scope)).functions:
                yield use, name.last.name, Selection(qualified(functions[0]), tuple(functions))
