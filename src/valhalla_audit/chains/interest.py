"""How much each node of a chain has to do with its entry. This orders what is shown, and never what is true.

A reader starts at the entry and, at each node, picks one call to follow: more likely one that keeps to the subject by
its name, that leads to a kernel, or that has much below it, and less likely one that everything calls. A node's
`remoteness` adds up how unlikely each step of its likeliest path is, and how far each drifts from the subject.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache

from valhalla_audit.chains.walk import Walk
from valhalla_audit.model.chain import Chain, Edge, Node
from valhalla_audit.model.text import humps

OUT_OF_THE_WAY = 1000.0  # the remoteness of a utility: more than that of any path that avoids them
# How much a call draws the reader, where a function that calls nothing draws 1.
_ENOUGH = 3  # reading no further
_SETTING_UP = 0.15
_ACCESSOR = 0.1
_SAME_SUBJECT = 8
_TO_A_KERNEL = 12
_KERNELS = ("registry", "kernel")
_STEM = 4
_OFF_THE_SUBJECT = 5.0  # more remoteness than a story has room for
_BLAND = frozenset(humps("get set has and for out new init call impl chec make lamb func cpu cuda"))
_FORWARD, _BACKWARD = frozenset({"forward", "fwd"}), frozenset({"grad", "backward", "bwd", "bprop"})
# The words in the names of operators that only lay a tensor out, or ask about it, for those that compute.
_PREPARING = frozenset(
    humps("reshape shape view cast contiguous squeeze unsqueeze expand dims broadcast flatten rank size to as op")
)


class Interest:
    """The tree of likeliest paths. `order` lists the nodes from the closest; a parent comes before its children.

    `dispatchers` are where a runtime path that all operators share ends, in the call of some kernel's method.
    """

    def __init__(self, chain: Chain, utilities: Collection[str]) -> None:
        self.nodes = {node.id: node for node in chain.nodes}
        self.root = chain.nodes[0].id
        self.onward: dict[str, dict[str, Edge]] = defaultdict(dict)
        self._back: dict[str, list[str]] = defaultdict(list)
        for edge in chain.edges:
            near, far = (edge.target, edge.source) if chain.direction == "callers" else (edge.source, edge.target)
            known = self.onward[near].get(far)
            if known is None:
                self._back[far].append(near)
            if known is None or _doubt(edge) < _doubt(known):
                self.onward[near][far] = edge
        self._utilities = utilities
        kernels = {_own_name(node.name) for node in chain.nodes if node.role == "kernel"}
        callers = (stop.source for stop in chain.stops if stop.reason == "dynamic" and _own_name(stop.name) in kernels)
        self.dispatchers = {node for node in callers if self.nodes[node].role == "cpp"} & self._before_kernels()
        self._subjects = {node.id: subject_of(node.name) for node in chain.nodes}
        self.direction = chain.direction
        self._root_words = frozenset(humps(_own_name(chain.nodes[0].name)))
        self._to_kernels = self._leading_to([*self.dispatchers, *(n.id for n in chain.nodes if n.role in _KERNELS)])
        self._weights = self._weigh("python" if chain.direction == "callers" else "glue")
        self.parent, self.remoteness = self._search(self._surprises)
        self.order = list(self.parent)
        self.children: dict[str, list[str]] = defaultdict(list)
        for node in self.order[1:]:
            while node in self.onward[self.parent[self.parent[node]]]:
                self.parent[node] = self.parent[self.parent[node]]
            self.children[self.parent[node]].append(node)

    def above(self, node: str) -> Iterator[str]:
        while node := self.parent[node]:
            yield node

    def _weigh(self, border: str) -> dict[str, float]:
        parents, _ = self._search(lambda near: dict.fromkeys(self.onward[near], 1.0))
        sizes = Counter(parents.keys())
        for node in reversed(parents):
            sizes[parents[node]] += sizes[node]
        nodes = self.nodes.values()
        to_border = self._leading_to([node.id for node in nodes if node.role == border])
        weights = {}
        for node in parents:
            # How much lies on the way to a kernel shows where the search spent its budget, more than what matters.
            bulk = sizes[node].bit_length()
            draw = _TO_A_KERNEL * math.sqrt(bulk) if node in self._to_kernels else bulk * (1 + (node in to_border))
            if self._is_accessor(self.nodes[node]):
                draw *= _ACCESSOR
            weights[node] = draw / math.sqrt(len(self._back[node]) or 1)
        return weights

    def _is_accessor(self, node: Node) -> bool:
        return node.role in ("python", "cpp") and node.end_line - node.line < 2 and not self.onward[node.id]

    def _before_kernels(self) -> set[str]:
        return _closure([self.root], lambda near: () if self.nodes[near].role in _KERNELS else self.onward[near])

    def _leading_to(self, ends: list[str]) -> set[str]:
        return _closure(ends, lambda far: (near for near in self._back[far] if near not in self._utilities))

    def _surprises(self, near: str) -> dict[str, float]:
        subject = self._subjects[near] | self._subjects[self.root]
        edges = {far: edge for far, edge in self.onward[near].items() if far not in self._utilities}
        overriders = Counter(edge.line for edge in edges.values() if edge.kind == "virtual")
        weights = {
            far: self._weights[far]
            * (1 if subject.isdisjoint(self._subjects[far]) else _SAME_SUBJECT)
            * (
                _SETTING_UP
                if edge.kind in ("construct", "destruct") or self.nodes[far].name.endswith(".__init__")
                else 1
            )
            / (1 + _doubt(edge))
            / math.sqrt(overriders[edge.line] or 1)
            for far, edge in edges.items()
        }
        whole = math.fsum(weights.values()) + _ENOUGH
        # Rounded, because the last digit of a logarithm varies by platform and must not reorder a drawing.
        found = {far: round(math.log2(whole / weights[far]) / 2 + self._drift(near, far), 3) for far in weights}
        found |= {far: found[far] + _OFF_THE_SUBJECT for far in self._side_roads(list(edges))}
        return {far: found.get(far, OUT_OF_THE_WAY) for far in self.onward[near]}

    def _side_roads(self, callees: list[str]) -> Iterator[str]:
        """A gradient that stands beside its forward twin, and what only prepares for a sibling that computes."""
        words = {each: frozenset(humps(_own_name(self.nodes[each].name))) for each in callees}
        has_twin = self.direction == "forward" and any(_FORWARD & each for each in words.values())
        preparing = {each for each in callees if words[each] and words[each] <= _PREPARING}
        has_work = not self._to_kernels.isdisjoint(words.keys() - preparing)
        for each in callees:
            is_aside = (has_twin and not _BACKWARD.isdisjoint(words[each])) or (has_work and each in preparing)
            if is_aside and self._root_words.isdisjoint(words[each] & (_BACKWARD | _PREPARING)):
                yield each

    def _drift(self, near: str, far: str) -> float:
        """What a step costs even where there is no other: little while it keeps to the entry's subject."""
        if not self._subjects[far].isdisjoint(self._subjects[self.root]):
            return 0.05
        return 0.6 if self._subjects[far].isdisjoint(self._subjects[near]) else 0.2

    def _search(self, steps: Callable[[str], dict[str, float]]) -> tuple[dict[str, str], dict[str, float]]:
        walk = Walk([self.root], lambda node, cost: ((far, cost + step) for far, step in steps(node).items()))
        return {node: walk.parents[node] or "" for node in walk}, walk.costs


def _closure(starts: list[str], steps: Callable[[str], Iterable[str]]) -> set[str]:
    return set(Walk(starts, lambda node, _: ((each, 0) for each in steps(node))))


def _own_name(name: str) -> str:
    return name.rpartition("::")[2].rpartition(".")[2]


@lru_cache(maxsize=2**14)
def subject_of(name: str) -> frozenset[str]:
    """The stems of the words in a name's last part: `conv2d` and `_convolution` share one."""
    return frozenset(word[:_STEM] for word in humps(_own_name(name)) if len(word) > 2) - _BLAND


def _doubt(edge: Edge) -> float:
    """Of two calls, the one that is always made tells more."""
    return 0.5 * (edge.confidence == "possible") + 0.25 * bool(edge.condition)
