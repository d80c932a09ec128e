"""Works out what every public API reaches from a pack's stored paths alone, to check the pack's rows against."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Literal, NamedTuple

from valhalla_audit.model.chain import Chain, Node
from valhalla_audit.model.reach import Paths
from valhalla_audit.witness.closure import Graph, closure, members, reverse


class Flaw(NamedTuple):
    """An item that keeps the paths from being followed."""

    part: Literal["nodes", "edges", "contexts"]
    position: int
    reason: str


def as_chain(paths: Paths) -> Chain:
    """The paths' nodes and edges as a chain, for the check of excerpts, which takes each by itself."""
    return Chain("", paths.nodes, paths.edges, [], False)


def flaws(paths: Paths) -> Iterator[Flaw]:
    """The ids and positions in the paths that do not fit together."""
    nodes, edges, contexts = paths.nodes, paths.edges, paths.contexts
    for position, node in enumerate(nodes):
        if node.id != f"g{position}":
            yield Flaw("nodes", position, f"has the id {node.id}, where its position gives g{position}")
    ids = {node.id for node in nodes}
    for position, edge in enumerate(edges):
        if edge.source not in ids or edge.target not in ids:
            yield Flaw("edges", position, f"there is no node {edge.target if edge.source in ids else edge.source}")
    for position, context in enumerate(contexts):
        if not 0 <= context.node < len(nodes):
            yield Flaw("contexts", position, "its node does not exist")
        if len(context.edges) != len(context.targets):
            yield Flaw("contexts", position, "has not one target for each edge")
        for number, target in zip(context.edges, context.targets, strict=False):
            if not (0 <= number < len(edges) and 0 <= target < len(contexts)):
                yield Flaw("contexts", position, "one of its edges or targets does not exist")
            elif (edges[number].source, edges[number].target) != (f"g{context.node}", f"g{contexts[target].node}"):
                yield Flaw("contexts", position, f"edge {number} does not lead from it to context {target}")


class FirstNames:
    """For each context, the names that it reaches in a graph that the caller has cut at the first of them."""

    def __init__(self, graph: Graph, names: Sequence[str | None]) -> None:
        self._names = sorted({name for name in names if name is not None})
        bits = {name: 1 << number for number, name in enumerate(self._names)}
        self._met = closure(graph, [0 if name is None else bits[name] for name in names])

    def count(self, context: int) -> int:
        return self._met[context].bit_count()

    def under(self, context: int) -> Iterator[str]:
        """The names that a context reaches, sorted."""
        return map(self._names.__getitem__, members(self._met[context]))


class Followed:
    """The operators, bindings and kernels that each context reaches, in paths that have no flaws.

    `starts` are the APIs' contexts, and an API is known by its position among them.
    """

    def __init__(self, paths: Paths, starts: Sequence[int]) -> None:
        nodes = [paths.nodes[context.node] for context in paths.contexts]
        graph = [context.targets for context in paths.contexts]

        def through(passes: Callable[[Node], bool]) -> Graph:
            return [targets if passes(node) else () for node, targets in zip(nodes, graph, strict=True)]

        def named(role: str) -> list[str | None]:
            return [node.name if node.role == role else None for node in nodes]

        in_python = through(lambda node: node.role == "python")
        self.operators = FirstNames(through(lambda node: node.role != "registry"), named("registry"))
        self.bindings = FirstNames(in_python, named("glue"))
        self.is_native = [bool(met) for met in closure(in_python, [int(node.role != "python") for node in nodes])]
        kernels = [node if node.role == "kernel" else None for node in nodes]
        self.kernels = [met.bit_count() for met in closure(graph, _numbered(kernels))]

        own = [0] * len(graph)
        for api, start in enumerate(starts):
            own[start] |= 1 << api
        self.apis: dict[Node, int] = {}  # of each kernel, as bits
        for kernel, apis in zip(kernels, closure(reverse(graph), own), strict=True):
            if kernel and apis:
                self.apis[kernel] = self.apis.get(kernel, 0) | apis


def _numbered(items: Sequence[Hashable]) -> list[int]:
    bits = {item: 1 << number for number, item in enumerate(dict.fromkeys(filter(None, items)))}
    return [bits.get(item, 0) for item in items]
