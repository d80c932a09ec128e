"""Fold a chain to the few dozen nodes that tell its story.

Its landmarks come first (kernels, registrations, glue), with the nodes where their paths fork or change language; then
the calls in between; then whatever else has most to do with the entry.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise

from msgspec import Struct

from valhalla_audit.chains.interest import OUT_OF_THE_WAY, Interest
from valhalla_audit.model.chain import Chain, Edge, Node, Stop
from valhalla_audit.model.patterns import GLOB, Patterns

STORY_NODES = 60
_LANDMARK_SHARE = 0.65
_CLOSE = 1.1
_ASIDE = 4.5  # a landmark that is so much more remote than the closest belongs to another story


class Link(Struct, frozen=True):
    """The way from one shown node to another, leading away from the entry: one edge, or several and what is between."""

    near: str
    far: str
    edges: tuple[Edge, ...]
    skipped: tuple[Node, ...] = ()
    again: bool = False  # `far` has its place in the tree elsewhere

    @property
    def possible(self) -> bool:
        return any(edge.confidence == "possible" for edge in self.edges)

    @property
    def condition(self) -> str:
        conditions = list(dict.fromkeys(edge.condition for edge in self.edges if edge.condition))
        return " && ".join(f"({each})" if "||" in each and len(conditions) > 1 else each for each in conditions)


class Story(Struct, frozen=True):
    """The shown part of a chain.

    `nodes` and `stops` go from the most telling, which is the entry. `below` counts, by node id, the hidden nodes that
    hang from a shown one. `parents` is the tree of all nodes, and `dispatchers` are as in `Interest`.
    """

    chain: Chain
    nodes: list[Node]
    links: list[Link]
    stops: list[Stop]
    below: dict[str, int]
    parents: dict[str, str]
    dispatchers: set[str]

    @property
    def hidden(self) -> int:
        return len(self.chain.nodes) - len(self.nodes)


def fold(chain: Chain, utilities: Sequence[str] = (), limit: int = STORY_NODES, keep: Collection[str] = ()) -> Story:
    """At most `limit` nodes, without those whose names match a glob of `utilities`. The ids in `keep` come first."""
    return Folding(chain, utilities).to(limit, keep)


def unfolded(chain: Chain) -> Story:
    """The whole chain, in the shape of a story."""
    return Folding(chain, ()).to(len(chain.nodes))


def short_name(node: Node) -> str:
    """A name without its packages or namespaces: the place under it says where it lives."""
    name = node.name
    if node.role == "registry" or not re.fullmatch(r"[\w.:~<>]+", name):
        return name
    separator = "::" if "::" in name else "."
    return separator.join(name.split(separator)[-2:])


class Folding(Interest):
    """A chain, ready to be folded to any size."""

    def __init__(self, chain: Chain, utilities: Sequence[str]) -> None:
        self.chain = chain
        self.is_utility = Patterns(utilities, GLOB).matches
        self.utilities = {node.id for node in chain.nodes[1:] if self.is_utility(node.name)}
        super().__init__(chain, self.utilities)
        self._landmarks = [self.nodes[name] for name in self.order if self._is_landmark(self.nodes[name])]
        self._closest = self.remoteness[self._landmarks[0].id] if self._landmarks else 0
        near = (node for node in self._landmarks if self.remoteness[node.id] <= self._closest + _ASIDE)
        self._has_kernels = any(node.role in ("registry", "kernel") for node in near)

    def to(self, limit: int = STORY_NODES, keep: Collection[str] = ()) -> Story:
        shown = {self.root}
        for landmark in self._ranked(keep):
            needed = self._turns(landmark, shown)
            if len(shown | needed) <= (limit * _LANDMARK_SHARE if len(shown) > 1 and landmark not in keep else limit):
                shown |= needed
        for run in sorted(self._runs(shown), key=lambda run: (self.nodes[run[0]].role != "python", len(run))):
            wanted = [node for node in run if node not in self.utilities]
            if len(shown) + len(wanted) <= limit:
                shown.update(wanted)
        for node in self._surroundings(limit):
            if self.parent[node] in shown and len(shown | (more := {node, *self._target(node)})) <= limit:
                shown |= more
        return self._story(shown)

    def _ranked(self, keep: Collection[str]) -> list[str]:
        """What a reader came for, best first. The first of each back end counts for more."""
        turns: Counter[tuple[str, str]] = Counter()
        ranks = {}
        for node in self._landmarks:
            # Where there are kernels, the glue on the way to them comes with them, and other glue is a side call.
            remoteness = self.remoteness[node.id] + (_ASIDE / 2 if node.role == "glue" and self._has_kernels else 0)
            if remoteness <= self._closest + _ASIDE:
                turns[node.role, node.backend] += 1
                first = node.backend and turns[node.role, node.backend] == 1
                ranks[node.id] = remoteness - (_ASIDE / 3 if first else 0)
        remote = [node.id for node in self._landmarks if node.role == "kernel"][:1]
        return [
            *(name for name in self.order if name in keep),
            *self._runtime(),
            *sorted(ranks, key=ranks.__getitem__),
            *remote,
        ]

    def _runtime(self) -> list[str]:
        """The end of the path that operators share or, where the search did not get so far, its way into C++."""
        ends = [name for name in self.order if name in self.dispatchers]
        operators = {self.parent[node.id] for node in self._landmarks if node.role == "registry"}
        calls = {
            name for each in operators for name in self.children[each] if self.nodes[name].name.endswith("__call__")
        }
        ways_in = [
            node.id for node in self._landmarks if node.role == "glue" and not calls.isdisjoint(self.above(node.id))
        ]
        return (ends or ways_in)[:1]

    def _surroundings(self, limit: int) -> list[str]:
        """What may fill the rest. A large chain with kernels has its story, which more would only hide."""
        if not self._has_kernels or len(self.order) <= limit:
            return [node for node in self.order if self.remoteness[node] < OUT_OF_THE_WAY]
        reach = {node.id: self.remoteness[node.id] for node in self._landmarks if node.role == "kernel"}
        chosen = (
            node for node in self.order if self.remoteness[node] <= reach.get(self.parent[node], self._closest) + _CLOSE
        )
        return [node for node in chosen if self.remoteness[node] < OUT_OF_THE_WAY]

    def _is_landmark(self, node: Node) -> bool:
        if node.role in ("kernel", "registry"):
            return node.id not in self.utilities
        outermost = self.chain.direction == "callers" and node.role == "python" and not self.children[node.id]
        return (node.role == "glue" or outermost) and self.remoteness[node.id] < OUT_OF_THE_WAY

    def _turns(self, landmark: str, shown: set[str]) -> set[str]:
        """The nodes to show with a landmark: its targets, and where its path changes language or leaves those shown."""
        path = [landmark, *self.above(landmark)]
        needed = {landmark}
        for node in path:
            if self.nodes[node].role in ("glue", "registry"):
                needed.update(*([each, *self._target(each)] for each in self._on_each_backend(node)))
        for far, near in pairwise(path):
            if self.nodes[far].role != self.nodes[near].role:
                needed.update((far, near))
        trodden = shown.union(*map(self.above, shown))
        return needed - self.utilities | {landmark, next(node for node in path if node in trodden)}

    def _target(self, name: str) -> list[str]:
        """What a binding or a registration stands for: the most telling on each back end."""
        children = self.children[name] if self.nodes[name].role in ("glue", "registry") else []
        return list({self.nodes[child].backend: child for child in reversed(children)}.values())

    def _on_each_backend(self, name: str) -> list[str]:
        """A registration and one of its namesakes for every other back end: one that is left out seems not to exist."""
        siblings = (self.nodes[each] for each in reversed(self.children[self.parent[name]]))
        first = {node.backend: node.id for node in siblings if node.name == self.nodes[name].name}
        return list((first | {self.nodes[name].backend: name}).values())

    def _run(self, node: str, shown: set[str]) -> list[str]:
        """The hidden nodes between a node and the shown one above it, from the top."""
        run = []
        for near in self.above(node):
            if near in shown:
                break
            run.append(near)
        return run[::-1]

    def _runs(self, shown: set[str]) -> list[list[str]]:
        return [run for node in self.order if node in shown and (run := self._run(node, shown))]

    def _story(self, shown: set[str]) -> Story:
        links = []
        for node in self.order[1:]:
            if node in shown:
                run = self._run(node, shown)
                path = [self.parent[run[0] if run else node], *run, node]
                edges = tuple(self.onward[near][far] for near, far in pairwise(path))
                links.append(Link(path[0], node, edges, tuple(self.nodes[each] for each in run)))
        # In a folded story, a second way to a small function is not worth a line.
        whole = len(shown) == len(self.order)
        telling = shown if whole else shown & {*(link.near for link in links), *(node.id for node in self._landmarks)}
        for near in self.order:
            for far, edge in self.onward[near].items():
                if near in shown and far in telling and self.parent[far] != near and (whole or near != far):
                    links.append(Link(near, far, (edge,), again=True))
        written = {id(edge): position for position, edge in enumerate(self.chain.edges)}
        links.sort(key=lambda link: written[id(link.edges[0])])
        holder: dict[str, str] = {}
        for node in self.order:
            holder[node] = node if node in shown else holder[self.parent[node]]
        below = dict(Counter(holder[node] for node in self.order if node not in shown))
        nodes = [self.nodes[node] for node in self.order if node in shown]
        stops = [stop for stop in self.chain.stops if stop.source in shown and not self.is_utility(stop.name)]
        if not whole:
            # That the search had to end matters only where it is why a path does.
            stops = [stop for stop in stops if stop.reason != "budget" or not self.onward[stop.source]]
        stops.sort(key=lambda stop: (stop.reason == "external", stop.name.isupper()))
        return Story(self.chain, nodes, links, stops, below, self.parent, self.dispatchers)
