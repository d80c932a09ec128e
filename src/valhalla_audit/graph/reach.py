"""What each public API reaches, and which APIs reach each kernel and each place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

import numpy as np

from valhalla_audit.graph.arrays import NOWHERE, Adjacency, Ints, Mask, ints, marking
from valhalla_audit.graph.calls import CallGraph
from valhalla_audit.graph.condensing import Condensed, members
from valhalla_audit.graph.graph import Graph
from valhalla_audit.graph.kernels import Kernels
from valhalla_audit.graph.paths import witnessed_paths
from valhalla_audit.graph.shapes import StopFlag
from valhalla_audit.graph.unfolding import Unfolded
from valhalla_audit.model.anchors import Place
from valhalla_audit.model.chain import Role
from valhalla_audit.model.reach import APIS_NAMED, ApiReach, KernelReach, Reach, Status

_OTHER_NATIVE = ""  # among the names of bindings: native code that Python calls without one


class _Relation:
    """What each node reaches of some things. `own` has the things that stand at a node, by number."""

    def __init__(self, condensed: Condensed, own: Iterable[tuple[int, int]]) -> None:
        self.condensed = condensed
        self.own: dict[int, int] = defaultdict(int)
        for node, number in own:
            self.own[node] |= 1 << number
        self.bits = condensed.gather(self.own)


class Reaching:
    """`places` are those that `apis_at` will be asked about."""

    def __init__(self, graph: Graph, calls: CallGraph, places: Iterable[Place] = ()) -> None:
        self.apis = calls.apis
        self._graph = graph
        self._calls = calls
        self.kernels = Kernels(graph, calls)
        self._at = {place: calls.at(place.path, place.line, place.line) for place in places}
        self._ends = marking(calls.size, np.concatenate([self.kernels.frames, *self._at.values()]))
        wanted = calls.leading_to(np.flatnonzero(self._ends | calls.having("python", "glue", "registry")))
        from_python = calls.having("python")[calls.sources]
        self._cone = Unfolded(calls, calls.starts, calls.forward & (wanted[calls.targets] | from_python), graph.allows)
        self._starts: list[int] = self._cone.starts.tolist()

    def reach(self) -> Reach:
        cone, relations = self._cone, (self._operators[0], self._bindings[0], self._to_kernels, self._to_places)
        is_kept = np.zeros(len(cone.edges), bool)
        for relation in relations:
            costs = Adjacency(cone.size, cone.targets).depths(cone.sources, ints(relation.own)).tolist()
            is_kept[ints(relation.condensed.cover(relation.bits, relation.own, costs))] = True
        rows = self.api_rows()
        native = (row.status in ("kernel", "native") for row in rows)
        starts = {row.python_name: node for row, node, keep in zip(rows, self._starts, native, strict=True) if keep}
        paths = witnessed_paths(self._graph, self._calls, cone, is_kept, starts, self.kernels)
        kernels = sorted(self.kernel_rows(), key=lambda row: (row.path, row.line, row.kernel))
        return Reach(sorted(rows, key=lambda row: row.python_name), kernels, paths)

    def api_rows(self) -> list[ApiReach]:
        """In the order of `apis`."""
        return self._api_rows

    def kernel_rows(self) -> Iterator[KernelReach]:
        kernels, apis = self.kernels, self._calls.apis
        for kernel in kernels.all:
            bits, nearest = self._reaching(kernel.frames)
            symbol = kernel.symbol
            yield KernelReach(
                kernel=symbol.name, path=symbol.path, line=symbol.line, backend=" ".join(kernel.backends),
                dtypes=kernel.dtypes, apis=bits.bit_count(), nearest_api=apis[nearest].name if bits else "",
                reason="" if bits else kernels.why_unreached(kernel),
            )  # fmt: skip

    def apis_at(self, place: Place) -> tuple[tuple[str, ...], int]:
        """Some of the APIs that reach the function at a place, the nearest first; and how many do."""
        bits, nearest = self._reaching(self._at[place])
        named = list(dict.fromkeys([nearest, *members(bits)[:APIS_NAMED]]))[:APIS_NAMED] if bits else []
        return tuple(self._calls.apis[number].name for number in named), bits.bit_count()

    def _reaching(self, frames: Ints) -> tuple[int, int]:
        cone, bits = self._cone, 0
        nodes = self._nodes_of.of(frames)[0]
        for node in nodes.tolist():
            bits |= self._from_apis[node]
        return bits, min(zip(cone.depths[nodes].tolist(), cone.origins[nodes].tolist(), strict=True), default=(0, 0))[1]

    @cached_property
    def _api_rows(self) -> list[ApiReach]:
        (operators, operator_names), (bindings, binding_names) = self._operators, self._bindings
        stops, rows = self._stops(bindings.condensed), []
        for api, node in zip(self.apis, self._starts, strict=True):
            kernels = self._to_kernels.bits[node]
            is_native = bindings.bits[node] or operators.bits[node]
            status: Status = "kernel" if kernels else "native" if is_native else "unknown" if stops[node] else "python"
            row = ApiReach(
                python_name=api.name, aliases=api.aliases, path=api.path, line=api.line, status=status,
                operators=tuple(operator_names[number] for number in members(operators.bits[node])),
                bindings=tuple(filter(None, (binding_names[number] for number in members(bindings.bits[node])))),
                backends=tuple(name for name, bits in self.kernels.by_backend.items() if bits & kernels),
                kernels=kernels.bit_count(), stops=stops[node].bit_count(),
            )  # fmt: skip
            rows.append(row)
        return rows

    @cached_property
    def _operators(self) -> tuple[_Relation, list[str]]:
        is_operator = self._having("registry")
        onward = ~is_operator[self._cone.sources]
        condensed = self._condensed(onward & self._cone.leading_to(is_operator, onward)[self._cone.targets])
        return self._named(condensed, self._names(is_operator))

    @cached_property
    def _bindings(self) -> tuple[_Relation, list[str]]:
        is_python, is_glue = self._having("python"), self._having("glue")
        names = dict.fromkeys(np.flatnonzero(~is_python).tolist(), _OTHER_NATIVE) | self._names(is_glue)
        return self._named(self._condensed(is_python[self._cone.sources]), names)

    @cached_property
    def _to_ends(self) -> Condensed:
        return self._condensed(self._cone.leading_to(self._ends[self._cone.frames])[self._cone.targets])

    @cached_property
    def _to_kernels(self) -> _Relation:
        numbers = self.kernels.numbers[self._cone.frames]
        nodes = np.flatnonzero(numbers != NOWHERE)
        return _Relation(self._to_ends, zip(nodes.tolist(), numbers[nodes].tolist(), strict=True))

    @cached_property
    def _to_places(self) -> _Relation:
        """So that the paths also lead from each API to each finding and cast that it reaches."""
        functions = dict.fromkeys(tuple(frames.tolist()) for frames in self._at.values())
        nodes = (self._nodes_of.of(ints(frames))[0].tolist() for frames in functions)
        return _Relation(self._to_ends, ((node, number) for number, each in enumerate(nodes) for node in each))

    @cached_property
    def _from_apis(self) -> list[int]:
        return self._to_ends.scatter({node: 1 << number for number, node in enumerate(self._starts)})

    @cached_property
    def _nodes_of(self) -> Adjacency:
        return Adjacency(self._calls.size, self._cone.frames)

    def _stops(self, in_python: Condensed) -> list[int]:
        """For each node, the stops in its Python that could hide something. A frame that was cut counts as one."""
        calls = self._calls
        is_counted = calls.stops_flagged(StopFlag.HIDING) & ~calls.stops_flagged(StopFlag.CANDIDATE)
        frames = np.concatenate((calls.stopping[is_counted], calls.cut))
        sites = np.concatenate((calls.stops["site"][is_counted], calls.symbols[calls.cut]))
        is_python = calls.having("python")[frames]
        nodes, owners = self._nodes_of.of(frames[is_python])
        numbers = np.unique(sites[is_python][owners], return_inverse=True)[1]
        return _Relation(in_python, zip(nodes.tolist(), numbers.tolist(), strict=True)).bits

    def _having(self, role: Role) -> Mask:
        is_kernel = self.kernels.numbers != NOWHERE  # a pack shows these as kernels, whatever else they are
        mask: Mask = (self._calls.having(role) & ~is_kernel)[self._cone.frames]
        return mask

    def _condensed(self, usable: Mask) -> Condensed:
        return Condensed(self._cone.size, self._cone.sources, self._cone.targets, usable)

    def _names(self, chosen: Mask) -> dict[int, str]:
        nodes = np.flatnonzero(chosen)
        frames = (self._graph.frame(self._calls, frame) for frame in self._cone.frames[nodes].tolist())
        return {node: frame.symbol.name for node, frame in zip(nodes.tolist(), frames, strict=True)}

    @staticmethod
    def _named(condensed: Condensed, names: Mapping[int, str]) -> tuple[_Relation, list[str]]:
        numbers = {name: number for number, name in enumerate(sorted(set(names.values())))}
        return _Relation(condensed, ((node, numbers[name]) for node, name in names.items())), list(numbers)
