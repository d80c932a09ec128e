"""Frames of several trees as frames of one. A stop in one tree becomes a hop where a later tree exports its name."""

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
from valhalla_audit.link.frames import Catch, Expansion, Frame, Halt, Hop, Identity, Thrown, Traits
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import EdgeKind, Symbol
from valhalla_audit.model.mounts import prefix_of

Placed = TypeVar("Placed", Step, Symbol, Hop, Halt, Thrown)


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
        self._exported: dict[str, list[MountedVertex]] = {}

    def exported(self, name: str) -> list[MountedVertex]:
        if name not in self._exported:
            frames = exports.exported(self.graph.linker, name)
            self._exported[name] = [MountedVertex(self, self.graph.vertex(frame)) for frame in frames]
        return self._exported[name]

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
        hops, halts = [self._hop(replace(hop, target=self._own(hop.target))) for hop in found.hops], []
        for halt in found.halts:
            crossing = list(self._crossing(halt))
            hops += crossing
            halts += [] if crossing else [self._halt(halt)]
        throws = [self.mount.placed(replace(each, catches=self._catches(each.catches))) for each in found.throws]
        return Expansion(hops, halts, throws, [*map(self._own, found.gradients)], found.is_composite)

    def crossings(self) -> Iterator[tuple[Halt, Hop]]:
        """Each hop into another tree, with the stop, as its own tree has it, that the hop replaces."""
        return ((halt, hop) for halt in self._inner.expand().halts for hop in self._crossing(halt))

    @cached_property
    def _described(self) -> tuple[Symbol, Traits]:
        return self.mount.placed(self._inner.symbol), self._inner.traits

    def _crossing(self, halt: Halt) -> Iterator[Hop]:
        if halt.reason != "external" or halt.through_value:
            return
        targets = next(filter(None, (each.exported(halt.name) for each in self.mount.later)), [])
        linker, is_registration = self.mount.graph.linker, self.symbol.role == "registry"
        condition = linker.cpp.catalogue.condition(halt.path, halt.line) if targets and self._is_native else ""
        for target in targets:
            hop = Hop(
                target, self._kind(target), "exact" if len(targets) == 1 else "possible", halt.path, halt.line,
                halt.token or last_name(halt.name), condition, halt.via, devices=halt.devices,
                handed="method" if is_registration else "",  # so it is no kernel: those lie further on
            )  # fmt: skip
            yield self._hop(hop)

    @property
    def _is_native(self) -> bool:
        return self.symbol.role in ("cpp", "kernel")

    def _kind(self, target: Frame) -> EdgeKind:
        return "generated" if "registry" in (self.symbol.role, target.symbol.role) else "call"

    def _own(self, frame: Frame) -> Frame:
        return MountedVertex(self.mount, cast("Vertex", frame))

    def _hop(self, hop: Hop) -> Hop:
        return self.mount.placed(replace(hop, via=self._steps(hop.via), catches=self._catches(hop.catches)))

    def _halt(self, halt: Halt) -> Halt:
        return self.mount.placed(replace(halt, candidates=self._steps(halt.candidates), via=self._steps(halt.via)))

    def _steps(self, steps: tuple[Step, ...]) -> tuple[Step, ...]:
        return tuple(map(self.mount.placed, steps))

    def _catches(self, catches: tuple[Catch, ...]) -> tuple[Catch, ...]:
        return tuple(replace(each, step=each.step and self.mount.placed(each.step)) for each in catches)
