"""The summaries in the cache, and frames that answer from them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import cast

from msgspec import msgpack, structs

from valhalla_audit.graph.shapes import Shape
from valhalla_audit.graph.summaries import Summary, expanded, unpack
from valhalla_audit.index.derived import Unit
from valhalla_audit.index.index import Index
from valhalla_audit.index.reads import Deferred
from valhalla_audit.link.frames import OWN_BITS, Expansion, Frame, FrameEdge, Identity, Traits
from valhalla_audit.model.chain import Symbol

_SHAPES = msgpack.Decoder(list[Shape])


def unit_of(number: int) -> str:
    return str(number >> OWN_BITS)


class Summaries:
    """The frames of one home are one unit, and hold for as long as all that any of them read."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._family = index.derived.family("summaries")
        self._units: dict[str, tuple[dict[int, Summary], Deferred]] = {}

    def get(self, number: int) -> Summary | None:
        name = unit_of(number)
        if name not in self._units:
            blobs = map(self._index.store.get, (shape.blob for shape in self._shapes_of(name)))
            found = {key: each for blob in blobs if blob for key, each in unpack(blob).items()}
            self._units[name] = found, Deferred(lambda: self._family.inputs(name))
        found, read = self._units[name]
        if summary := found.get(number):
            self._index.reads.current.add(read)
        return summary

    def shapes(self) -> Iterator[Shape]:
        return (shape for _, value in self._family.items() for shape in _SHAPES.decode(value))

    def add(self, pieces: list[tuple[str, Shape, Unit]]) -> None:
        """Each piece has the name of its unit, and a `Unit` whose value is its packed summaries."""
        keys = self._index.derived.put_blobs(unit.value for _, _, unit in pieces)
        for (name, shape, unit), key in zip(pieces, keys, strict=True):
            shapes = [*self._shapes_of(name), structs.replace(shape, blob=key)]
            if not self._family.extend(name, structs.replace(unit, value=msgpack.encode(shapes))):
                self._family.put(name, structs.replace(unit, value=msgpack.encode(shapes[-1:])))
            self._units.pop(name, None)

    def drop_lost(self) -> None:
        """Forget the units whose summaries the cache has dropped, or has kept damaged."""
        for name, value in list(self._family.items()):
            if not all(self._index.store.get(shape.blob) for shape in _SHAPES.decode(value)):
                self._family.discard(name)
        self._units.clear()

    def save(self) -> None:
        self._family.save()

    def _shapes_of(self, name: str) -> list[Shape]:
        value = self._family.get(name)
        return _SHAPES.decode(value) if value else []


class Vertex:
    """A frame that answers from its stored summary, or else from its resolver.

    No context is stored. A callee whose summary is missing is found again by expanding its caller.
    """

    def __init__(self, vertices: Vertices, number: int, live: Frame | None, caller: Vertex | None) -> None:
        self.number = number
        self._vertices = vertices
        self._live = live
        self._caller = caller

    @property
    def symbol(self) -> Symbol:
        return self._described[0]

    @property
    def traits(self) -> Traits:
        return self._described[1]

    def identity(self) -> Identity:
        return self.live().identity()

    def expand(self) -> Expansion:
        vertices = self._vertices
        if summary := vertices.summaries.get(self.number):
            return summary.expansion(lambda number: vertices.numbered(number, None, self))
        found = expanded(self.live())
        edges = [structs.replace(edge, target=vertices.of(edge.target)) for edge in found.edges]
        return structs.replace(found, edges=edges, gradients=list(map(vertices.of, found.gradients)))

    def edges_by_callee(self) -> dict[int, list[FrameEdge]]:
        found: dict[int, list[FrameEdge]] = {}
        for edge in self.expand().edges:
            found.setdefault(cast("Vertex", edge.target).number, []).append(edge)
        return found

    def live(self) -> Frame:
        if self._live is None:
            assert self._caller, "a frame with no summary and no caller"
            self._live = callee_of(self._caller.live(), self.number)
        return self._live

    @cached_property
    def _described(self) -> tuple[Symbol, Traits]:
        summary = None if self._live else self._vertices.summaries.get(self.number)
        return summary.described() if summary else (self.live().symbol, self.live().traits)


class Vertices:
    """One for each frame. They keep what they have read, so each answer that is remembered needs its own."""

    def __init__(self, summaries: Summaries) -> None:
        self.summaries = summaries
        self._known: dict[int, Vertex] = {}

    def of(self, live: Frame) -> Vertex:
        return self.numbered(live.identity().number, live, None)

    def numbered(self, number: int, live: Frame | None = None, caller: Vertex | None = None) -> Vertex:
        if number not in self._known:
            self._known[number] = Vertex(self, number, live, caller)
        return self._known[number]


def callee_of(caller: Frame, number: int) -> Frame:
    expansion = expanded(caller)
    for each in (*(edge.target for edge in expansion.edges), *expansion.gradients):
        if each.identity().number == number:
            return each
    raise AssertionError(f"{caller.symbol.name} no longer has a callee that its stored summary names")
