"""Search forwards from an entry, cheapest path first, within a budget."""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import count

from msgspec import Struct, structs

from valhalla_audit.chains.costs import Costs
from valhalla_audit.chains.course import Course
from valhalla_audit.chains.graph import Graph
from valhalla_audit.link.frames import Frame, Halt, Hop
from valhalla_audit.link.linker import Linker
from valhalla_audit.model.chain import MAX_NODES, Chain, Symbol
from valhalla_audit.model.condition import conjoin

MAX_CONTEXTS = 6  # calling contexts in which one symbol is expanded


class _Visit(Struct, frozen=True):
    """A frame under the `#if` conditions on the way to it. A backward trace is `seeking` until it meets a gradient."""

    frame: Frame
    condition: str
    seeking: bool


class Search:
    """`guides` are symbols to make for at no cost."""

    def __init__(self, linker: Linker, entry: Frame, guides: Collection[Symbol] = ()) -> None:
        self.graph = Graph(entry.symbol)
        self.expanded: Counter[Symbol] = Counter()
        self._allows = linker.cpp.catalogue.configuration.allows
        self._guides = guides
        self._course = Course(linker, every_case=bool(guides))
        self._costs = Costs(linker.plan.settings, entry.symbol)
        self._order = count()
        start = _Visit(entry, entry.symbol.condition, linker.backward)
        self._queue: list[tuple[float, int, _Visit, Symbol | None]] = [(0, next(self._order), start, None)]
        self._done: set[_Visit] = set()
        self._cut: set[Symbol] = set()

    def run(self, budget: int, is_enough: Callable[[Symbol], bool] = lambda _: False) -> bool:
        """Expand until so many symbols are known. True when it ended on a symbol that `is_enough`."""
        while self._queue and len(self.expanded) < budget:
            cost, _, visit, parent = heapq.heappop(self._queue)
            symbol = visit.frame.symbol
            if self._is_done(visit):
                continue
            if self.expanded[symbol] >= MAX_CONTEXTS * (1 if symbol.role in ("cpp", "kernel") else 8):
                self._cut.add(symbol)
                continue
            self._done.add(visit)
            self.expanded[symbol] += 1
            self.graph.parents.setdefault(symbol, parent)
            self._expand(visit, cost)
            if is_enough(symbol):
                return True
        return False

    @property
    def exhausted(self) -> bool:
        return all(self._is_done(visit) for _, _, visit, _ in self._queue)

    def _is_done(self, visit: _Visit) -> bool:
        return visit in self._done or (bool(visit.condition) and structs.replace(visit, condition="") in self._done)

    def _expand(self, visit: _Visit, so_far: float) -> None:
        symbol, expansion = visit.frame.symbol, visit.frame.expand()
        hops, halts = self._course.steer(visit.frame, expansion)
        taken = list(self._course.reverse(hops)) if visit.seeking else [(hop, False) for hop in hops]
        for (hop, seeking), cost in zip(taken, self._costs.of(symbol, [hop for hop, _ in taken]), strict=True):
            condition = conjoin(visit.condition, hop.condition, hop.target.symbol.condition)
            if self._allows(condition):
                self.graph.add_hop(symbol, hop)
                total = 0 if hop.target.symbol in self._guides else so_far + cost
                heapq.heappush(self._queue, (total, next(self._order), _Visit(hop.target, condition, seeking), symbol))
        for halt in halts:
            self.graph.add_halt(symbol, halt)
        self.graph.throws.setdefault(symbol, {}).update(dict.fromkeys(expansion.throws))

    def chain(self, name: str, symbols: list[Symbol], backward: bool) -> Chain:
        """The chain of these symbols, with a stop wherever a callee is left out."""
        kept, left_out = set(symbols), Counter[Symbol]()
        first: dict[Symbol, Hop] = {}
        for (source, target), hops in self.graph.hops.items():
            if source in kept and target not in kept:
                left_out[source] += 1
                first.setdefault(source, hops[0])
        for source, hop in first.items():
            more = f"and {left_out[source] - 1} more, " * (left_out[source] > 1)
            self.graph.add_halt(
                source, Halt(hop.target.symbol.name, "budget", hop.path, hop.line, f"{more}not followed")
            )
        for symbol in self._cut:
            self.graph.add_halt(
                symbol, Halt(symbol.name, "budget", symbol.path, symbol.line, "not read for every caller")
            )
        chain = self.graph.chain(name, symbols, bool(first or self._cut), "backward" if backward else "forward")
        return self.with_kernels(chain, symbols)

    def with_kernels(self, chain: Chain, symbols: Sequence[Symbol]) -> Chain:
        """A function is a kernel by being registered as one, which only the way to it shows."""
        nodes = [
            structs.replace(node, role="kernel", backend=" ".join(sorted(backends)))
            if (backends := self._course.kernels.get(symbol)) is not None
            else node
            for node, symbol in zip(chain.nodes, symbols, strict=True)
        ]
        return structs.replace(chain, nodes=nodes)


def trace(linker: Linker, name: str, entry: Frame, limit: int = MAX_NODES) -> Chain:
    """What an entry reaches: at most `limit` nodes, spent first on the paths to glue, registries and kernels."""
    search = Search(linker, entry)
    search.run(limit)
    return search.chain(name, list(search.graph.parents), linker.backward)
