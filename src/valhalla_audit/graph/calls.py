"""The calls of a whole tree, for searches in either direction. A frame goes by its position in `nodes`."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from msgspec import Struct

from valhalla_audit.graph.apis import Api
from valhalla_audit.graph.arrays import NOWHERE, Adjacency, Ints, Mask, ints, positions
from valhalla_audit.graph.shapes import EDGE, NODE, ROLES, STOP, EdgeFlag, StopFlag, checksum
from valhalla_audit.model.chain import Role

NODES, EDGES, STOPS = (np.dtype([(name, f"<{code}") for name, code in table]) for table in (NODE, EDGE, STOP))


class Tables(Struct, kw_only=True):
    """A `CallGraph` as it is stored."""

    apis: list[Api]
    nodes: bytes
    sources: bytes
    targets: bytes
    flags: bytes
    condition_numbers: bytes
    conditions: list[str]
    stopping: bytes
    stops: bytes
    cut: list[int]
    kernels: list[tuple[int, str]]
    instances: list[tuple[int, int, str]]
    compiled: list[tuple[int, bool]]


class CallGraph:
    """Edge `i` leads from `sources[i]` to `targets[i]`. Stop `i` is one of the frame `stopping[i]`.

    The frames that are `cut` have callees in context that were not followed.
    """

    def __init__(self, tables: Tables) -> None:
        self.apis = tables.apis
        self.nodes = np.frombuffer(tables.nodes, NODES)
        self.size = len(self.nodes)
        self.sources, self.targets, self.condition_numbers, self.stopping = (
            np.frombuffer(each, np.int32).astype(np.int64)
            for each in (tables.sources, tables.targets, tables.condition_numbers, tables.stopping)
        )
        self.flags = np.frombuffer(tables.flags, np.uint8)
        self.conditions = tables.conditions
        self.stops = np.frombuffer(tables.stops, STOPS)
        self.cut = ints(tables.cut)
        self.kernels = tables.kernels
        self.instances = tables.instances
        self.compiled = tables.compiled
        self.numbers: Ints = np.ascontiguousarray(self.nodes["number"])
        self.symbols: Ints = np.ascontiguousarray(self.nodes["symbol"])
        self.starts = self.numbered(ints(api.number for api in self.apis))

    def numbered(self, numbers: Ints) -> Ints:
        return positions(self.numbers, numbers)

    def flagged(self, flag: EdgeFlag) -> Mask:
        return (self.flags & flag).astype(bool)

    def stops_flagged(self, flag: StopFlag) -> Mask:
        return np.asarray(self.stops["flags"] & flag, bool)

    def having(self, *roles: Role) -> Mask:
        is_wanted: Mask = np.isin(ROLES, roles)[self.nodes["role"]]
        return is_wanted

    def in_file(self, path: str) -> Ints:
        """Its frames, and by a rare chance those of a file whose path has the same checksum."""
        order, paths = self._by_path
        wanted = np.uint32(checksum(path))
        return order[paths.searchsorted(wanted) : paths.searchsorted(wanted, "right")]

    def at(self, path: str, first: int, last: int) -> Ints:
        """The frames whose code has any of these lines. Of Python ones that have them all, only the innermost."""
        here = self.in_file(path)
        starts, ends = (self.nodes[name][here].astype(np.int64) for name in ("line", "end_line"))
        is_hit = (starts <= last) & (first <= ends)
        is_python = self.nodes["role"][here] == ROLES.index("python")
        around = is_hit & is_python & (starts <= first) & (last <= ends)
        if around.any():
            is_hit &= ~around | (ends - starts <= max((ends - starts)[around].min(), 0)) | (ends == starts)
        return here[is_hit]

    @cached_property
    def forward(self) -> Mask:
        """The edges that a trace takes."""
        return ~self.flagged(EdgeFlag.GRADIENT)

    @cached_property
    def callees(self) -> Adjacency:
        return Adjacency(self.size, self.sources, self.forward)

    @cached_property
    def callers(self) -> Adjacency:
        return Adjacency(self.size, self.targets, self.forward)

    @cached_property
    def exact_callers(self) -> Adjacency:
        return Adjacency(self.size, self.targets, self.forward & ~self.flagged(EdgeFlag.POSSIBLE))

    @cached_property
    def depths(self) -> Ints:
        """How many calls lead to each frame from the nearest API, or `NOWHERE`."""
        return self.below(self.starts)

    def below(self, starts: Ints) -> Ints:
        """How many calls lead to each frame from the nearest of these, or `NOWHERE`."""
        return self.callees.depths(self.targets, starts)

    def leading_to(self, ends: Ints) -> Mask:
        return np.not_equal(self.callers.depths(self.sources, ends), NOWHERE)

    @cached_property
    def _by_path(self) -> tuple[Ints, np.ndarray]:
        order = np.argsort(self.nodes["path"], kind="stable")
        return order, self.nodes["path"][order]
