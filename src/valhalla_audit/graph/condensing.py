"""Which of many things each node of a graph reaches, all at once: cycles are condensed, and sets are bits."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from valhalla_audit.graph.arrays import Ints, Mask


class Condensed:
    """The `usable` edges of a graph. `components` are its strongly connected ones, each after all that it leads to."""

    def __init__(self, size: int, sources: Ints, targets: Ints, usable: Mask) -> None:
        edges = np.flatnonzero(usable)
        edges = edges[np.argsort(sources[edges], kind="stable")]
        bounds = np.concatenate(([0], np.cumsum(np.bincount(sources[edges], minlength=size)))).tolist()
        ends = targets[edges].tolist()
        self._edges: list[int] = edges.tolist()
        self._bounds: list[int] = bounds
        self._following: list[list[int]] = [ends[bounds[node] : bounds[node + 1]] for node in range(size)]
        self.components = list(_components(self._following))

    def gather(self, own: Mapping[int, int]) -> list[int]:
        """For each node, the bits of all that it leads to, itself included."""
        found, following = [0] * len(self._following), self._following
        for node, bits in own.items():
            found[node] = bits
        for component in self.components:
            bits = 0
            for node in component:
                for other in (node, *following[node]):
                    if (more := found[other]) and more is not bits:
                        bits = bits | more if bits else more
            for node in component:
                found[node] = bits
        return found

    def scatter(self, own: Mapping[int, int]) -> list[int]:
        """For each node, the bits of all that lead to it, itself included."""
        found, following = [0] * len(self._following), self._following
        for node, bits in own.items():
            found[node] = bits
        for component in reversed(self.components):
            bits = found[component[0]]
            for node in component[1:]:
                bits |= found[node]
            for node in component:
                found[node] = bits
                for other in following[node]:
                    found[other] = known | bits if (known := found[other]) and known is not bits else bits
        return found

    def cover(self, gathered: list[int], own: Mapping[int, int], costs: list[int]) -> Iterator[int]:
        """Enough edges for each node to reach all that it has gathered, by the callees of least cost.

        A cycle keeps all its edges, so that the paths through it stay short.
        """
        for component in self.components:
            if not (wanted := gathered[component[0]]):
                continue
            inside, bits, leaving = set(component), 0, []
            for node in component:
                bits |= own.get(node, 0)
                for edge, other in enumerate(self._following[node], self._bounds[node]):
                    if other not in inside:
                        leaving.append((costs[other], edge, other))
                    elif other != node:
                        yield self._edges[edge]
            for _, edge, other in sorted(leaving):
                if bits == wanted:
                    break
                if (more := bits | gathered[other]) != bits:
                    bits = more
                    yield self._edges[edge]


def members(bits: int) -> list[int]:
    """The positions of the bits that are set, in order."""
    data = np.frombuffer(bits.to_bytes((bits.bit_length() + 7) // 8, "little"), np.uint8)
    found: list[int] = np.flatnonzero(np.unpackbits(data, bitorder="little")).tolist()
    return found


def _components(following: list[list[int]]) -> Iterator[list[int]]:
    """Tarjan's algorithm, without recursion. Nodes that no edge touches are left out."""
    finished = len(following) + 1
    low, stack, order = [0] * len(following), list[int](), 0
    for root in range(len(following)):
        if low[root] or not following[root]:
            continue
        low[root] = order = order + 1
        path = [(root, iter(following[root]), order, len(stack))]
        stack.append(root)
        while path:
            node, others, own, height = path[-1]
            for other in others:
                if not low[other]:
                    low[other] = order = order + 1
                    path.append((other, iter(following[other]), order, len(stack)))
                    stack.append(other)
                    break
                if low[other] < low[node]:
                    low[node] = low[other]
            else:
                path.pop()
                if low[node] == own:
                    component = stack[height:]
                    del stack[height:]
                    for each in component:
                        low[each] = finished
                    yield component
                elif low[node] < low[path[-1][0]]:
                    low[path[-1][0]] = low[node]
