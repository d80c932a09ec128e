"""Bring the stored summaries up to date, and join them into the graph of a tree.

The graph is what some roots lead to, and so depends on the source alone: not on which summaries were already stored,
nor on which worker made the others.
"""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from valhalla_audit.graph.apis import Api
from valhalla_audit.graph.arrays import NOWHERE, Adjacency, Ints, Mask, ints, positions
from valhalla_audit.graph.calls import EDGES, NODES, STOPS, Tables
from valhalla_audit.graph.expanding import MAX_CONTEXTS, Expanding, Task
from valhalla_audit.graph.shapes import EdgeFlag, checksum
from valhalla_audit.graph.stored import Summaries
from valhalla_audit.index.workers import batched, in_shards
from valhalla_audit.link.linker import Linker
from valhalla_audit.source.selection import kind_of

_MAX_ROUNDS = 200
_SAVE_EVERY = 60  # seconds, so that a run which is ended has not worked for nothing


def build(linker: Linker, summaries: Summaries, apis: list[Api], sources: list[str], whole: bool) -> Tables:
    """The graph from some APIs and from the roots of some `Task` sources, which may be the `whole` tree's."""
    index = linker.index
    family = index.derived.family("roots")
    unlisted = [Task(source) for source in sources if family.get(source) is None]
    for _ in range(_MAX_ROUNDS):
        roots = {source: np.frombuffer(family.get(source) or b"", np.int64) for source in sources}
        closure = _Closure(summaries, apis, roots)
        tasks = closure.missing() + unlisted
        if not tasks:
            summaries.save()
            family.save()
            return closure.tables()
        expanding, jobs = Expanding(linker, closure.has, whole), _jobs(tasks)
        if is_shared := index.is_worth_workers([task.source.partition(" ")[2] for task in tasks]):
            index.derived.read_tables()
        finished, unlisted, saved = 0, [], time.monotonic()
        index.progress("calls", 0, len(tasks))
        for job, done in in_shards(expanding.run, jobs, is_shared):
            summaries.add(done.pieces)
            for source, unit in done.roots.items():
                family.put(source, unit)
            if time.monotonic() - saved > _SAVE_EVERY:
                summaries.save()
                family.save()
                saved = time.monotonic()
            finished += len(job)
            index.progress("calls", finished, len(tasks))
    raise AssertionError("the graph does not settle")


def _jobs(tasks: Sequence[Task]) -> list[Sequence[Task]]:
    """Python comes first and stays together, since a worker's first answers about a package cost the most."""

    def place(task: Task) -> tuple[bool, bool, str]:
        kind, _, name = task.source.partition(" ")
        return kind != "api" and kind_of(name) != "python", kind != "api", name.rpartition(" ")[2]

    return batched(sorted(tasks, key=place))


class _Closure:
    """The stored frames that the roots lead to, breadth first, and those that are wanted but not stored.

    Past `MAX_CONTEXTS` of one symbol and subject, a frame is `cut`: only its calls of plain definitions are followed.
    """

    def __init__(self, summaries: Summaries, apis: list[Api], roots: dict[str, Ints]) -> None:
        self._apis = apis
        self._shapes = shapes = list(summaries.shapes())
        nodes = np.frombuffer(b"".join([each.nodes for each in shapes]), NODES)
        self._edges = np.frombuffer(b"".join([each.edges for each in shapes]), EDGES)
        self._stops = np.frombuffer(b"".join([each.stops for each in shapes]), STOPS)
        self._numbers, rows = np.unique(nodes["number"], return_index=True)  # two workers may have made one summary
        self._nodes, size = nodes[rows], len(rows)
        place = np.full(len(nodes), NOWHERE)
        place[rows] = np.arange(size)
        self._sources, self._stopping = (np.repeat(place, nodes[name]) for name in ("edges", "stops"))
        self._targets = positions(self._numbers, self._edges["target"])
        self._adjacency = Adjacency(size, self._sources, self._sources != NOWHERE)
        self._is_in, self._is_cut = np.zeros(size, bool), np.zeros(size, bool)
        self._parents = np.full(size, NOWHERE)
        groups, counts = np.unique(self._nodes["group"], return_counts=True)
        self._is_crowded = np.isin(self._nodes["group"], groups[counts > MAX_CONTEXTS])
        self._contexts: Counter[int] = Counter()
        self._names = [*(f"api {api.owner}" for api in apis), *roots]
        self._roots = np.concatenate([ints(api.number for api in apis), *roots.values()])
        self._owners = np.repeat(np.arange(len(self._names)), [1] * len(apis) + list(map(len, roots.values())))
        self._places = positions(self._numbers, self._roots)
        for places in (self._places[: len(apis)], self._places[len(apis) :]):
            self._admit(np.unique(places[places != NOWHERE]))

    def has(self, number: int) -> bool:
        at = self._numbers.searchsorted(number)
        return bool(at < len(self._numbers) and self._numbers[at] == number)

    def _admit(self, level: Ints) -> None:
        level = level[~self._is_in[level]]
        while len(level):
            self._is_in[level] = True
            for node in level[self._is_crowded[level]].tolist():
                group = int(self._nodes["group"][node])
                self._contexts[group] += 1
                self._is_cut[node] = self._contexts[group] > MAX_CONTEXTS
            edges = self._adjacency.of(level)[0]
            edges = edges[self._is_followed(edges) & (self._targets[edges] != NOWHERE)]
            edges = edges[~self._is_in[self._targets[edges]]]
            level, first = np.unique(self._targets[edges], return_index=True)
            self._parents[level] = self._sources[edges[first]]

    def _is_followed(self, edges: Ints) -> Mask:
        is_plain = np.asarray(self._edges["flags"][edges] & EdgeFlag.TO_DEFINITION, bool)
        is_followed: Mask = is_plain | ~self._is_cut[self._sources[edges]]
        return is_followed

    def missing(self) -> list[Task]:
        routes: dict[str, list[tuple[int, ...]]] = defaultdict(list)
        for at in np.flatnonzero(self._places == NOWHERE).tolist():
            routes[self._names[self._owners[at]]].append((int(self._roots[at]),))
        edges = self._adjacency.of(np.flatnonzero(self._is_in))[0]
        edges = edges[self._is_followed(edges) & (self._targets[edges] == NOWHERE)]
        edges = edges[~np.isin(self._edges["target"][edges], self._roots[self._places == NOWHERE])]
        owner_of = np.full(len(self._numbers) + 1, NOWHERE)
        owner_of[self._places] = self._owners  # a root that is missing lands on the spare slot
        for edge in edges[np.unique(self._edges["target"][edges], return_index=True)[1]].tolist():
            path = [self._sources[edge]]
            while owner_of[path[-1]] == NOWHERE:
                path.append(self._parents[path[-1]])
            route = (*self._numbers[path[::-1]].tolist(), int(self._edges["target"][edge]))
            routes[self._names[owner_of[path[-1]]]].append(route)
        return [Task(source, tuple(found)) for source, found in routes.items()]

    def tables(self) -> Tables:
        kept = np.flatnonzero(self._is_in)
        place = np.cumsum(self._is_in) - 1
        edges = self._adjacency.of(kept)[0]
        is_followed = self._is_followed(edges)
        cut, edges = np.unique(self._sources[edges[~is_followed]]), edges[is_followed]
        stops = Adjacency(len(place), self._stopping, self._stopping != NOWHERE).of(kept)[0]
        known = {checksum(each): each for shape in self._shapes for each in shape.conditions} | {0: ""}
        with_none = np.concatenate((self._edges["condition"][edges], ints([0])))  # the empty condition gets number 0
        checksums, conditions = np.unique(with_none, return_inverse=True)
        kernels = sorted({each for shape in self._shapes for each in shape.kernels})
        return Tables(
            apis=self._apis,
            nodes=self._nodes[kept].tobytes(),
            sources=place[self._sources[edges]].astype(np.int32).tobytes(),
            targets=place[self._targets[edges]].astype(np.int32).tobytes(),
            flags=self._edges["flags"][edges].tobytes(),
            condition_numbers=conditions[:-1].astype(np.int32).tobytes(),
            conditions=[known[each] for each in checksums.tolist()],
            stopping=place[self._stopping[stops]].astype(np.int32).tobytes(),
            stops=self._stops[stops].tobytes(),
            cut=place[cut].tolist(),
            kernels=kernels,
            instances=sorted({each for shape in self._shapes for each in shape.instances}),
            compiled=sorted({each for shape in self._shapes for each in shape.compiled}),
        )
