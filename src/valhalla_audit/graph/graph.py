"""The graph of one tree. Nothing is built until it is asked for."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from valhalla_audit.graph.stored import Summaries, Vertex, Vertices
from valhalla_audit.index.reads import Input
from valhalla_audit.link.frames import Frame
from valhalla_audit.link.linker import Linker

if TYPE_CHECKING:
    from valhalla_audit.graph.calls import Calls, Tables


class Graph:
    def __init__(self, linker: Linker) -> None:
        self.linker = linker
        self.allows = linker.cpp.catalogue.configuration.allows
        self._index = linker.index

    @cached_property
    def summaries(self) -> Summaries:
        return Summaries(self._index)

    def entry(self, frame: Frame) -> Vertex:
        """The start of a forward search, which uses the summaries that are stored and makes the rest as it goes."""
        return Vertices(self.summaries).of(frame)

    @property
    def is_built(self) -> bool:
        """Whether every summary is known to be stored. Only the time that an answer takes may depend on it."""
        return self._index.derived.is_current("calls")

    @property
    def calls(self) -> Calls:
        """Those of every definition in the tree."""
        self._index.reads.note(Input.EVERYTHING)
        return self._calls

    def calls_of_apis(self) -> Calls:
        """Enough to tell what each public API reaches, for a fraction of the work."""
        return self.calls if self.is_built else self._remembered("calls of APIs", whole=False)

    def frame(self, calls: Calls, position: int) -> Vertex:
        number = int(calls.numbers[position])
        if self.summaries.get(number) is None:
            self.summaries.drop_lost()
            self._build(whole=True)
        return self._vertices.numbered(number)

    @cached_property
    def _calls(self) -> Calls:
        return self._remembered("calls", whole=True)

    @cached_property
    def _vertices(self) -> Vertices:
        return Vertices(self.summaries)

    def _remembered(self, name: str, whole: bool) -> Calls:
        from valhalla_audit.graph.calls import Calls, Tables

        return Calls(self._index.remember(name, Tables, lambda: self._build(whole)))

    def _build(self, whole: bool) -> Tables:
        from valhalla_audit.graph.building import build

        self._index.reads.note(Input.EVERYTHING)
        return self._index.reads.apart(lambda: build(self.linker, self.summaries, whole))[0]
