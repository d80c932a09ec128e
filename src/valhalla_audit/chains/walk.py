"""The one search of a graph: cheapest first, given each node's steps with their costs."""

import heapq
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import count
from typing import Generic, TypeVar

N = TypeVar("N", bound=Hashable)


class Walk(Generic[N]):
    """Dijkstra's search, as an iterator.

    Iterating gives each node once, after its steps are queued. A loop may be left, and another started to go on.

    `steps` is given a node and its cost, and gives the nodes that follow with their whole costs. Equal costs keep the
    order of discovery. `admits` is asked when a node's turn comes; one that it refuses is not visited.
    """

    def __init__(
        self,
        starts: Iterable[N],
        steps: Callable[[N, float], Iterable[tuple[N, float]]],
        admits: Callable[[N], bool] = lambda _: True,
    ) -> None:
        self.parents: dict[N, N | None] = {}
        self.costs: dict[N, float] = {}
        self._steps = steps
        self._admits = admits
        self._order = count()
        self._queue: list[tuple[float, int, N, N | None]] = [(0, next(self._order), each, None) for each in starts]

    def __iter__(self) -> Iterator[N]:
        while self._queue:
            cost, _, node, parent = heapq.heappop(self._queue)
            if node not in self.parents and self._admits(node):
                self.parents[node], self.costs[node] = parent, cost
                for following, total in self._steps(node, cost):
                    if following not in self.parents:
                        heapq.heappush(self._queue, (total, next(self._order), following, node))
                yield node

    def pending(self) -> Iterator[N]:
        """What a search that ends now leaves unvisited. A bounded search reports these as its gaps."""
        return (node for _, _, node, _ in self._queue if node not in self.parents)

    def path_to(self, node: N) -> list[N]:
        """The path from a start to a visited node, by the way that it was reached."""
        path = [node]
        while (parent := self.parents[path[-1]]) is not None:
            path.append(parent)
        return path[::-1]
