"""How much each node of a chain has to do with its entry. This orders what is shown, and never what is true.

A reader starts at the entry and, at each node, picks one call to follow: more likely one that keeps to the subject by
its name, that leads to a kernel, or that has much below it, and less likely one that everything calls. A node's
`remoteness` is the surprise, in bits, of arriving there by its likeliest path. A long path without forks stays close.
"""

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator

from valhalla_audit.model.chain import Chain, Edge, Node
from valhalla_audit.model.text import humps

OUT_OF_THE_WAY = 1000.0  # the remoteness of a utility: more than that of any path that avoids them
# How much a call draws the reader, where a function that calls nothing draws 1.
_ENOUGH = 3  # reading no further
_SETTING_UP = 0.3
_SAME_SUBJECT = 8
_TO_A_KERNEL = 6
_TO_THE_BORDER = 3
_STEM = 4
_BLAND = frozenset(
    {
        "get",
        "set",
        "has",
        "and",
        "for",
        "out",
        "new",
        "init",
        "call",
        "impl",
        "chec",
        "make",
        "lamb",
        "func",
        "cpu",
        "cuda",
    }
)


class Interest:
    """The tree of likeliest paths. `order` lists the nodes from the closest; a parent comes before its children."""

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
        self._subjects = {node.id: _subject(node) for node in chain.nodes}
        self._weights = self._weigh("python" if chain.direction == "callers" else "glue")
        self.parent, self.remoteness = self._search(self._surprises)
        self.order = list(self.parent)
        self.children: dict[str, list[str]] = defaultdict(list)
        for node in self.order[1:]:
            self.children[self.parent[node]].append(node)

    def above(self, node: str) -> Iterator[str]:
        while node := self.parent[node]:
            yield node

    def _weigh(self, border: str) -> dict[str, float]:
        parents, _ = self._search(lambda near: dict.fromkeys(self.onward[near], 1.0))
        sizes = Counter(parents.keys())
        for node in reversed(parents):
            sizes[parents[node]] += sizes[node]
        to_kernels, to_border = self._leading_to(("registry", "kernel")), self._leading_to((border,))
        return {
            node: (_TO_A_KERNEL if node in to_kernels else _TO_THE_BORDER if node in to_border else 1)
            * sizes[node].bit_length()
            / math.sqrt(len(self._back[node]) or 1)
            for node in parents
        }

    def _leading_to(self, roles: Collection[str]) -> set[str]:
        pending = [node.id for node in self.nodes.values() if node.role in roles]
        found = set(pending)
        while pending:
            fresh = [near for near in self._back[pending.pop()] if near not in found and near not in self._utilities]
            found.update(fresh)
            pending += fresh
        return found

    def _surprises(self, near: str) -> dict[str, float]:
        subject = self._subjects[near] | self._subjects[self.root]
        edges = {far: edge for far, edge in self.onward[near].items() if far not in self._utilities}
        overriders = Counter(edge.line for edge in edges.values() if edge.kind == "virtual")
        weights = {
            far: self._weights[far]
            * (1 if subject.isdisjoint(self._subjects[far]) else _SAME_SUBJECT)
            * (_SETTING_UP if edge.kind in ("construct", "destruct") else 1)
            / (1 + _doubt(edge))
            / math.sqrt(overriders[edge.line] or 1)
            for far, edge in edges.items()
        }
        whole = math.fsum(weights.values()) + _ENOUGH
        # Rounded, because the last digit of a logarithm varies by platform and must not reorder a drawing.
        found = {far: round(math.log2(whole / weight), 3) for far, weight in weights.items()}
        return {far: found.get(far, OUT_OF_THE_WAY) for far in self.onward[near]}

    def _search(self, steps: Callable[[str], dict[str, float]]) -> tuple[dict[str, str], dict[str, float]]:
        parents: dict[str, str] = {}
        distances: dict[str, float] = {}
        queue = [(0.0, 0, self.root, "")]
        pushed = 0
        while queue:
            distance, _, node, parent = heapq.heappop(queue)
            if node not in parents:
                parents[node], distances[node] = parent, distance
                for far, step in steps(node).items():
                    pushed += 1
                    heapq.heappush(queue, (distance + step, pushed, far, node))
        return parents, distances


def _subject(node: Node) -> frozenset[str]:
    """The stems of the words in a node's own name: `conv2d` and `_convolution` share one."""
    own = re.split(r"::|\.", node.name)[-1]
    return frozenset(word[:_STEM] for word in humps(own) if len(word) > 2) - _BLAND


def _doubt(edge: Edge) -> float:
    """Of two calls, the one that is always made tells more."""
    return 0.5 * (edge.confidence == "possible") + 0.25 * bool(edge.condition)
