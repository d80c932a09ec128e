"""Search forwards from an entry, cheapest path first, within a budget."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from msgspec import Struct, structs

from valhalla_audit.chains.costs import Costs
from valhalla_audit.chains.edge_filter import EdgeFilter
from valhalla_audit.chains.found import Discovered
from valhalla_audit.chains.walk import Walk
from valhalla_audit.graph.graph import Graph
from valhalla_audit.link.frames import Frame, FrameEdge, FrameStop
from valhalla_audit.model.chain import MAX_NODES, NO_GRADIENT, Chain, Symbol
from valhalla_audit.model.condition import conjoin

MAX_CONTEXTS = 6  # calling contexts in which one symbol is expanded
_NO_GRADIENT_DETAIL = "nothing that was reached has a gradient in this source, so these are its forward calls"


class _Visit(Struct, frozen=True):
    """A frame under the `#if` conditions on the way to it. A backward trace is `seeking` until it meets a gradient."""

    frame: Frame
    condition: str
    seeking: bool


class Search:
    """One forward search, which can be run further with a larger budget.

    `backward` follows gradients in place of forward kernels; `backend` keeps only that one's registrations.

    With a `guide`, only the frames that it accepts are followed, special cases among them.
    """

    def __init__(
        self,
        graph: Graph,
        entry: Frame,
        backward: bool = False,
        backend: str = "",
        guide: Callable[[Frame], bool] | None = None,
    ) -> None:
        self.found = Discovered(entry.symbol)
        self.expanded: Counter[Symbol] = Counter()
        self.direction: Literal["forward", "backward"] = "backward" if backward else "forward"
        self._allows = graph.allows
        self._guide = guide
        self._filter = EdgeFilter(graph, backend, every_case=guide is not None)
        self._costs = Costs(graph.settings, entry.symbol)
        self._cut: set[Symbol] = set()
        self._has_turned = False
        self._backends = graph.backends
        self._compiled_for: dict[Symbol, str] = {entry.symbol: entry.traits.compiled_for}
        self._walk = Walk([_Visit(entry, entry.symbol.condition, backward)], self._expand, self._admits)

    def run(self, budget: int, is_enough: Callable[[Symbol], bool] = lambda _: False) -> bool:
        """Expand until so many symbols are known. True when it ended on a symbol that `is_enough`."""
        for visit in self._walk if len(self.expanded) < budget else ():
            symbol, parent = visit.frame.symbol, self._walk.parents[visit]
            self.found.parents.setdefault(symbol, parent.frame.symbol if parent else None)
            if is_enough(symbol):
                return True
            if len(self.expanded) >= budget:
                break
        return False

    @property
    def exhausted(self) -> bool:
        return all(map(self._is_covered, self._walk.pending()))

    @property
    def is_cut(self) -> bool:
        return bool(self._cut)

    @property
    def is_whole(self) -> bool:
        """Whether the search has passed over no calling context and no special case."""
        return not self._cut and not self._filter.has_set_aside

    def _is_covered(self, visit: _Visit) -> bool:
        return bool(visit.condition) and structs.replace(visit, condition="") in self._walk.parents

    def _admits(self, visit: _Visit) -> bool:
        symbol = visit.frame.symbol
        if self._is_covered(visit):
            return False
        if self.expanded[symbol] >= MAX_CONTEXTS * (1 if symbol.role in ("cpp", "kernel") and not self._guide else 8):
            self._cut.add(symbol)
            return False
        return True

    def _expand(self, visit: _Visit, so_far: float) -> Iterator[tuple[_Visit, float]]:
        symbol, expansion = visit.frame.symbol, visit.frame.expand()
        self.expanded[symbol] += 1
        edges, stops = self._filter.steer(visit.frame, expansion, visit.seeking)
        forward = [(edge, False) for edge in edges if edge.turn != "backward"]
        taken = list(self._filter.reverse(edges)) if visit.seeking else forward
        self._has_turned |= visit.seeking and not all(seeking for _, seeking in taken)
        taken = [(edge, seeking) for edge, seeking in taken if seeking or not self._guide or self._guide(edge.target)]
        for (edge, seeking), cost in zip(taken, self._costs.of(symbol, [edge for edge, _ in taken]), strict=True):
            condition = conjoin(visit.condition, edge.condition, edge.target.symbol.condition)
            if self._allows(condition):
                self.found.add_edge(symbol, edge)
                if edge.target.symbol.role == "kernel" or edge.handed == "kernel":
                    self._compiled_for[edge.target.symbol] = edge.target.traits.compiled_for
                yield _Visit(edge.target, condition, seeking), so_far + cost
        for stop in stops:
            self.found.add_stop(symbol, stop)
        self.found.throws.setdefault(symbol, {}).update(dict.fromkeys(expansion.throws))

    def chain(self, name: str, symbols: list[Symbol]) -> Chain:
        """The chain of these symbols, with a stop wherever a callee is left out."""
        kept, left_out = set(symbols), Counter[Symbol]()
        first: dict[Symbol, FrameEdge] = {}
        for (source, target), edges in self.found.edges.items():
            if source in kept and target not in kept:
                left_out[source] += 1
                first.setdefault(source, edges[0])
        for source, edge in first.items():
            more = f"and {left_out[source] - 1} more, " * (left_out[source] > 1)
            self.found.add_stop(
                source, FrameStop(edge.target.symbol.name, "budget", edge.path, edge.line, f"{more}not followed")
            )
        for symbol in self._cut:
            self.found.add_stop(
                symbol, FrameStop(symbol.name, "budget", symbol.path, symbol.line, "not read for every caller")
            )
        if self.direction == "backward" and not self._has_turned:
            entry = symbols[0]
            self.found.add_stop(entry, FrameStop(NO_GRADIENT, "external", entry.path, entry.line, _NO_GRADIENT_DETAIL))
        chain = self.found.chain(name, symbols, bool(first or self._cut), self.direction)
        return self.with_kernels(chain, symbols)

    def with_kernels(self, chain: Chain, symbols: Sequence[Symbol]) -> Chain:
        """The chain with its kernels marked. A function may be one by a registration, which only its callers show."""
        dtypes, backends, nodes = self.found.dtypes(), self._backends, []
        for node, symbol in zip(chain.nodes, symbols, strict=True):
            labels = self._filter.kernels.get(symbol)
            if labels is not None or symbol.role == "kernel":
                own = " ".join(sorted(labels or [backends.of_kernel(symbol.path, self._compiled_for.get(symbol, ""))]))
                types = dtypes.get(symbol) or (self.found.chosen_dtypes(symbol) if symbol.role != "kernel" else ())
                node = structs.replace(node, role="kernel", backend=own, dtypes=tuple(sorted(types)))
            nodes.append(node)
        return structs.replace(chain, nodes=nodes)


def trace(
    graph: Graph, name: str, entry: Frame, limit: int = MAX_NODES, backward: bool = False, backend: str = ""
) -> Chain:
    """What an entry reaches: at most `limit` nodes, spent first on the paths to glue, registries and kernels."""
    search = Search(graph, entry, backward, backend)
    search.run(limit)
    return search.chain(name, list(search.found.parents))
