"""Registrations by naming convention: a C++ function is registered under its own name, or each key that it mentions."""

from collections.abc import Iterator
from functools import partial

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function, Trait
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.frames import Expansion, FrameEdge
from valhalla_audit.link.registries.entries import RegistryEntry
from valhalla_audit.link.registries.keys import Keys
from valhalla_audit.link.registries.patterns import PathPatterns
from valhalla_audit.model.patterns import GLOB_OF_END, Patterns
from valhalla_audit.templates.registries import Registry


class FunctionMatcher:
    def __init__(self, cpp: CppResolver, registry: Registry, keys: Keys) -> None:
        self._cpp = cpp
        self._registry = registry
        self._keys = keys
        self._names = Patterns(registry.function, GLOB_OF_END)
        self._mentions = Patterns(registry.mentions, GLOB_OF_END)

    def entries(self) -> Iterator[RegistryEntry]:
        registry = self._registry
        for function in self._functions():
            symbol = self._cpp.symbol(function)
            entry = partial(RegistryEntry, registry.id, path=symbol.path, label=registry.backend, target=symbol.name)
            for key, line in self._mentioned(function) if registry.mentions else [(function.name, function.line)]:
                yield entry(key, line=line, end_line=line, condition=self._cpp.catalogue.condition(symbol.path, line))

    def resolve(self, entry: RegistryEntry) -> Expansion:
        function = self._cpp.function_at(entry.path, entry.line)
        if function is None or self._registry.mentions:
            return Expansion()
        return Expansion(
            [FrameEdge(self._cpp.frame(function), "registry", "exact", entry.path, entry.line, function.name)]
        )

    def _functions(self) -> Iterator[Function]:
        registry, catalogue = self._registry, self._cpp.catalogue
        words = [name.rpartition("::")[2] for name in registry.function]
        if all(map(str.isidentifier, words)):
            files = sorted({path for word in words for path in catalogue.mentioning(word)})
        else:
            files = self._cpp.index.listed("cpp")
        for path in filter(PathPatterns(registry.paths).__contains__, files):
            for function in catalogue.definitions(path):
                is_kind = function.has(Trait.KERNEL) or not registry.kernels_only
                if is_kind and "::".join((*function.scope, *function.qualifier, function.name)) in self._names:
                    yield function

    def _mentioned(self, function: Function) -> list[tuple[str, int]]:
        reading, lines = self._cpp.reading(function), dict[str, int]()
        for node in reading.nodes:
            if isinstance(node, ir.Name) and node.last in self._mentions and (key := self._keys.value(reading, node)):
                lines.setdefault(key.text, node.line)
        return list(lines.items())
