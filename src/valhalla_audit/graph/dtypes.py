"""The element types that each frame is instantiated for."""

from collections import defaultdict

import numpy as np

from valhalla_audit.graph.arrays import NOWHERE, Adjacency, Ints, Mask, ints, marking
from valhalla_audit.graph.calls import CallGraph
from valhalla_audit.graph.shapes import EdgeFlag


class FrameDtypes:
    def __init__(self, calls: CallGraph) -> None:
        ends: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for source, target, dtype in calls.instances:
            ends[dtype].append((source, target))
        generic = Adjacency(calls.size, calls.sources, calls.flagged(EdgeFlag.GENERIC))
        self._given: dict[str, Mask] = {}
        self._chosen: dict[str, Mask] = {}
        for dtype, pairs in sorted(ends.items()):
            sources, targets = (calls.numbered(ints(column)) for column in zip(*pairs, strict=True))
            is_in = (sources != NOWHERE) & (targets != NOWHERE)
            self._given[dtype] = np.not_equal(generic.depths(calls.targets, np.unique(targets[is_in])), NOWHERE)
            self._chosen[dtype] = marking(calls.size, sources[is_in])

    def of(self, frames: Ints, is_registered: bool) -> tuple[str, ...]:
        """What its callers instantiate it for. A registered function has those for which it does so itself."""
        given = tuple(dtype for dtype, mask in self._given.items() if mask[frames].any())
        return given or tuple(dtype for dtype, mask in self._chosen.items() if is_registered and mask[frames].any())
