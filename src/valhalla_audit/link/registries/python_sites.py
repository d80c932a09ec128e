"""Registrations that are written in Python: a call at the top of a module, or a decorator."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.walk import dotted
from valhalla_audit.index.index import Index
from valhalla_audit.link.frames import Expansion, Frame, FrameEdge
from valhalla_audit.link.registries.entries import RegistryEntry
from valhalla_audit.link.registries.patterns import PathPatterns
from valhalla_audit.model.chain import Symbol
from valhalla_audit.model.patterns import GLOB_OF_END, Patterns
from valhalla_audit.templates.registries import Registry


class PythonSide(Protocol):
    """What registries need of the Python resolver."""

    def at(self, path: str, line: int) -> Frame | None: ...

    def entries(self, name: str) -> Sequence[Frame]: ...

    def returned_by(self, frame: Frame) -> Sequence[Frame]: ...

    def operator_classes(self) -> Sequence[tuple[str, Symbol]]: ...


class PythonMatcher:
    """Finds registrations by syntax alone. The key is a string, or the last name of a class such as `ops.Add`."""

    def __init__(self, index: Index, registry: Registry, python: Callable[[], PythonSide]) -> None:
        self._index = index
        self._registry = registry
        self._python = python
        self._names = Patterns(registry.python, GLOB_OF_END)

    def entries(self) -> Iterator[RegistryEntry]:
        registry, files = self._registry, self._index.snapshot.files
        paths = PathPatterns(registry.paths)
        mentioning = {path for name in registry.python for path in self._index.mentioning(name.partition(".")[0])}
        for path in sorted(path for path in mentioning if files[path].language == "python" and path in paths):
            for statement in self._index.python(path).body:
                defined = statement if isinstance(statement, py.FunctionDef | py.ClassDef) else None
                for value in defined.decorators if defined else [getattr(statement, "value", None)]:
                    for call, key in self._calls(value):
                        end, target = (defined.end_line, defined.name) if defined else (call.line, "")
                        yield RegistryEntry(registry.id, key, path, call.line, end, "", registry.backend, "", target)

    def resolve(self, entry: RegistryEntry) -> Expansion:
        """The decorated definition, and any function that it returns for the framework to call."""
        python = self._python()
        body = self._index.python(entry.path).body
        defined = (each for each in body if isinstance(each, py.FunctionDef | py.ClassDef) and each.line > entry.line)
        frame = python.at(entry.path, next(defined).line) if entry.target else None
        if frame is None:
            return Expansion()
        inside = [each for each in python.returned_by(frame) if each.symbol.path == entry.path]
        frames = [frame, *(each for each in inside if entry.line < each.symbol.line <= entry.end_line)]
        return Expansion(
            [
                FrameEdge(f, "registry", "exact", entry.path, f.symbol.line, f.symbol.name.rpartition(".")[2])
                for f in frames
            ]
        )

    def _calls(self, value: py.Expression | None) -> Iterator[tuple[py.Call, str]]:
        """The matching calls along a chain such as `Info("Add").input(...).done()`."""
        while isinstance(value, py.Call | py.Attribute):
            if isinstance(value, py.Call) and dotted(value.function) in self._names:
                for argument in value.arguments[self._registry.key :][:1]:
                    given = argument.value
                    key = given.value if isinstance(given, py.Constant) else dotted(given).rpartition(".")[2]
                    if key and isinstance(key, str):
                        yield value, key
            value = value.function if isinstance(value, py.Call) else value.value
