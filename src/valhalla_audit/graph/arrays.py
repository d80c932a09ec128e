"""Directed graphs as arrays of edges, and searches of them a whole level at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
NOWHERE = -1


def ints(values: Iterable[int]) -> Ints:
    return np.fromiter(values, np.int64)


def marking(size: int, chosen: Ints) -> Mask:
    mask = np.zeros(size, bool)
    mask[chosen] = True
    return mask


def positions(ordered: Ints, wanted: Ints) -> Ints:
    """Where each wanted value stands in a sorted array, or `NOWHERE`."""
    if not len(ordered):
        return np.full(len(wanted), NOWHERE)
    found = np.searchsorted(ordered, wanted).clip(max=len(ordered) - 1)
    return np.where(ordered[found] == wanted, found, NOWHERE)


def firsts(values: Ints) -> Ints:
    """The position of each value's first occurrence, in order."""
    return np.sort(np.unique(values, return_index=True)[1])


class Adjacency:
    """The edges that leave each node. `near` is the end at which each edge is entered; only `usable` ones count."""

    def __init__(self, size: int, near: Ints, usable: Mask | None = None) -> None:
        edges = np.arange(len(near)) if usable is None else np.flatnonzero(usable)
        self._edges = np.sort(near[edges].astype(np.int64) << 32 | edges) & 0xFFFFFFFF  # quicker than a stable argsort
        self._starts = np.concatenate(([0], np.cumsum(np.bincount(near[edges], minlength=size))))
        self.size = size

    def of_one(self, node: int) -> Ints:
        return self._edges[self._starts[node] : self._starts[node + 1]]

    def of(self, nodes: Ints) -> tuple[Ints, Ints]:
        """The edges of some nodes in their order, and for each the position of its node among them."""
        counts = self._starts[nodes + 1] - self._starts[nodes]
        owners = np.repeat(np.arange(len(nodes)), counts)
        offsets = np.arange(len(owners)) - np.repeat(np.cumsum(counts) - counts, counts)
        return self._edges[self._starts[nodes][owners] + offsets], owners

    def levels(self, far: Ints, starts: Ints) -> Iterator[Ints]:
        """The starts, then the nodes one edge further at a time."""
        seen, level = np.zeros(self.size, bool), np.unique(starts)
        while len(level):
            seen[level] = True
            yield level
            following = far[self.of(level)[0]]
            level = np.unique(following[~seen[following]])

    def depths(self, far: Ints, starts: Ints) -> Ints:
        """How many edges lead to each node, or `NOWHERE`."""
        found = np.full(self.size, NOWHERE)
        for depth, level in enumerate(self.levels(far, starts)):
            found[level] = depth
        return found
