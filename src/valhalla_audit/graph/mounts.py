"""Frames of several trees as frames of one. A stop in one tree becomes an edge where a later tree exports its name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from hashlib import blake2b
from typing import TypeVar, cast

from msgspec.structs import replace

from valhalla_audit.graph.graph import Graph
from valhalla_audit.graph.shapes import last_name
from valhalla_audit.graph.stored import Vertex
from valhalla_audit.link import exports
from valhalla_audit.link.frames import Catch, Expansion, Frame, FrameEdge, FrameStop, Identity, Thrown, Traits
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import EdgeKind, Symbol
from valhalla_audit.model.mounts import prefix_of

Placed = TypeVar("Placed", Step, Symbol, FrameEdge, FrameStop, Thrown)


class Mount:
    """One tree, with those that are mounted after it. The audited tree has no name.

    Each tree has a graph and a cache of its own, so mounting changes nothing that is stored for another.
    """

    def __init__(self, name: str, graph: Graph, later: Sequence[Mount]) -> None:
        self.name = name
        self.graph = graph
        self.later = later
        self.prefix = prefix_of(name)
        # It tells this tree's frames from another's that have the same number.
        self.salt = int.from_bytes(blake2b(name.encode(), digest_size=8).digest()) >> 1 if name else 0
        self._exported: dict[tuple[str, bool], list[MountedVertex]] = {}

    def exported(self, name: str, to_native: bool) -> list[MountedVertex]:
        """A function may be spelt like an operator's key. Native code then means the function."""
        if (name, to_native) not in self._exported:
            linker = self.graph.linker
            frames = (not to_native and exports.registered(linker, name)) or exports.exported(linker, name)
            self._exported[name, to_native] = [MountedVertex(self, self.graph.vertex(frame)) for frame in frames]
        return self._exported[name, to_native]

    def placed(self, cited: Placed) -> Placed:
        return replace(cited, path=self.prefix + cited.path) if self.prefix else cited


class MountedVertex(Vertex):
    """A frame of one tree, under the paths and the number that it has among them all."""

    def __init__(self, mount: Mount, inner: Vertex) -> None:
        self.number = inner.number ^ mount.salt
        self.mount = mount
        self._inner = inner

    def __hash__(self) -> int:
        return self.number

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MountedVertex) and self.number == other.number

    def identity(self) -> Identity:
        own = self._inner.identity()
        return replace(own, key=(self.mount.name, own.key)) if self.mount.name else own

    def expand(self) -> Expansion:
        found = self._inner.expand()
        edges, stops = [self._edge(replace(edge, target=self._own(edge.target))) for edge in found.edges], []
        for stop in found.stops:
            crossing = list(self._crossing(stop))
            edges += crossing
            stops += [] if crossing else [self._stop(stop)]
        throws = [self.mount.placed(replace(each, catches=self._catches(each.catches))) for each in found.throws]
        return Expansion(edges, stops, throws, [*map(self._own, found.gradients)], found.is_composite)

    def crossings(self) -> Iterator[tuple[FrameStop, FrameEdge]]:
        """Each edge into another tree, with the stop, as its own tree has it, that the edge replaces."""
        return ((stop, edge) for stop in self._inner.expand().stops for edge in self._crossing(stop))

    @cached_property
    def _described(self) -> tuple[Symbol, Traits]:
        return self.mount.placed(self._inner.symbol), self._inner.traits

    def _crossing(self, stop: FrameStop) -> Iterator[FrameEdge]:
        if stop.reason != "external" or stop.through_value:
            return
        targets = next(filter(None, (each.exported(stop.name, self._is_native) for each in self.mount.later)), [])
        linker, is_registration = self.mount.graph.linker, self.symbol.role == "registry"
        condition = linker.cpp.catalogue.condition(stop.path, stop.line) if targets and self._is_native else ""
        for target in targets:
            edge = FrameEdge(
                target, self._kind(target), "exact" if len(targets) == 1 else "possible", stop.path, stop.line,
                stop.token or last_name(stop.name), condition, stop.via, devices=stop.devices,
                handed="method" if is_registration else "",  # so it is no kernel: those lie further on
            )  # fmt: skip
            yield self._edge(edge)

    @property
    def _is_native(self) -> bool:
        return self.symbol.role in ("cpp", "kernel")

    def _kind(self, target: Frame) -> EdgeKind:
        return "generated" if "registry" in (self.symbol.role, target.symbol.role) else "call"

    def _own(self, frame: Frame) -> Frame:
        return MountedVertex(self.mount, cast("Vertex", frame))

    def _edge(self, edge: FrameEdge) -> FrameEdge:
        return self.mount.placed(replace(edge, via=self._steps(edge.via), catches=self._catches(edge.catches)))

    def _stop(self, stop: FrameStop) -> FrameStop:
        return self.mount.placed(replace(stop, candidates=self._steps(stop.candidates), via=self._steps(stop.via)))

    def _steps(self, steps: tuple[Step, ...]) -> tuple[Step, ...]:
        return tuple(map(self.mount.placed, steps))

    def _catches(self, catches: tuple[Catch, ...]) -> tuple[Catch, ...]:
        return tuple(replace(each, step=each.step and self.mount.placed(each.step)) for each in catches)
