"""The graph of one tree. Nothing is built until it is asked for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from valhalla_audit.facts.cpp.extract import KERNEL
from valhalla_audit.graph.stored import Summaries, Vertex, Vertices
from valhalla_audit.index.derived import digest
from valhalla_audit.index.reads import Input
from valhalla_audit.link.frames import Frame
from valhalla_audit.link.linker import Linker
from valhalla_audit.model.chain import Symbol
from valhalla_audit.templates.schema import Template

if TYPE_CHECKING:
    from valhalla_audit.graph.calls import CallGraph, Tables

_WHOLE = "calls"


class Graph:
    """`JoinedGraph` answers the same questions for several trees."""

    def __init__(self, linker: Linker) -> None:
        self.linker = linker
        self.allows = linker.cpp.catalogue.configuration.allows
        self.backends = linker.registries.backends
        self._index = linker.index
        self._rebuild = partial(self._build, self._every_source, True, True)

    @cached_property
    def key(self) -> str:
        """What an answer rests on besides this tree, to be put in the name under which it is stored."""
        return ""

    @property
    def settings(self) -> list[Template]:
        """Those of each tree."""
        return [self.linker.plan.settings]

    def labels(self) -> set[str]:
        """Every name that a registration gives to a back end."""
        return self.linker.registries.labels()

    def mentions(self, word: str) -> bool:
        return bool(self._index.mentioning(word))

    def symbols(self, name: str) -> list[Symbol]:
        """Everything that a name may mean."""
        return [frame.symbol for frame in self.linker.frames(name)]

    def named(self, name: str) -> Vertex:
        """The `entry` for the one thing that a name means."""
        return self.entry(self.linker.entry(name))

    def vertex(self, frame: Frame) -> Vertex:
        """For answers that are not stored by what they read in this tree."""
        return self._vertices.of(frame)

    @cached_property
    def summaries(self) -> Summaries:
        return Summaries(self._index)

    def entry(self, frame: Frame) -> Vertex:
        """The start of a forward search, which uses the summaries that are stored and makes the rest as it goes."""
        return Vertices(self.summaries).of(frame)

    @property
    def is_built(self) -> bool:
        """Whether every summary is known to be stored. Only the time that an answer takes may depend on it."""
        return self._index.derived.is_current(_WHOLE)

    @property
    def calls(self) -> CallGraph:
        """Those of every definition in the tree."""
        self._index.reads.note(Input.EVERYTHING)
        return self._calls

    def calls_of_apis(self) -> CallGraph:
        """Enough to tell what each public API reaches, for a fraction of the work."""
        return self._remembered("calls of APIs", list)

    def calls_of_exports(self, names: Sequence[str]) -> CallGraph:
        """What another tree's calls of these names lead to."""
        sources = [f"export {name}" for name in names]
        self._rebuild = partial(self._build, sources.copy, False, False)
        return self._remembered(f"calls of exports {digest(names)}", sources.copy, with_apis=False)

    def calls_for_reach(self, paths: Sequence[str] = ()) -> CallGraph:
        """Enough to tell which APIs reach each kernel and anything in these files, and what could hide more.

        That takes every definition, unless Python has no way into native code at all.
        """
        linker, rules = self.linker, self.linker.plan.settings.python
        if linker.natives.extensions() or rules.operator or rules.namespace or linker.bindings():
            return self.calls
        if linker.python.may_have_kernels():
            return self.calls

        def sources() -> list[str]:
            files = {*linker.cpp.catalogue.mentioning("__global__"), *linker.cpp.catalogue.files(KERNEL)}
            return self._sources(sorted(files.union(path for path in paths if path in self._index.snapshot.files)))

        return self._remembered(f"calls of kernels {paths}", sources)

    def frame(self, calls: CallGraph, position: int) -> Vertex:
        number = int(calls.numbers[position])
        if self.summaries.get(number) is None:
            self.summaries.drop_lost()
            self._rebuild()
        return self._vertices.numbered(number)

    @cached_property
    def _calls(self) -> CallGraph:
        return self._remembered(_WHOLE, self._every_source)

    @cached_property
    def _vertices(self) -> Vertices:
        return Vertices(self.summaries)

    def _sources(self, files: Sequence[str]) -> list[str]:
        registering = self.linker.registries.paths()
        return [*(f"file {path}" for path in files), "bindings", *(f"registrations {path}" for path in registering)]

    def _every_source(self) -> list[str]:
        return self._sources([*self._index.listed("python"), *self._index.listed("cpp")])

    def _remembered(self, name: str, sources: Callable[[], list[str]], with_apis: bool = True) -> CallGraph:
        from valhalla_audit.graph.calls import CallGraph, Tables

        return CallGraph(self._index.remember(name, Tables, lambda: self._build(sources, with_apis, name == _WHOLE)))

    def _build(self, sources: Callable[[], list[str]], with_apis: bool, whole: bool) -> Tables:
        from valhalla_audit.graph.apis import public_apis
        from valhalla_audit.graph.building import build

        def built() -> Tables:
            listed = sources()
            return build(self.linker, self.summaries, public_apis(self.linker) if with_apis else [], listed, whole)

        self._index.reads.note(Input.EVERYTHING)
        return self._index.reads.apart(built)[0]
