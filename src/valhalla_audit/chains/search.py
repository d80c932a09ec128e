"""Search forwards from an entry, cheapest path first, within a budget."""

import heapq
from collections import Counter
from collections.abc import Callable, Collection
from itertools import count

from valhalla_audit.chains.graph import MAX_NODES, Graph
from valhalla_audit.link.frames import Frame, Halt, Hop
from valhalla_audit.link.linker import Linker
from valhalla_audit.link.nearness import shared_folders
from valhalla_audit.model.chain import Chain, Symbol
from valhalla_audit.model.condition import conjoin

MAX_CONTEXTS = 6  # calling contexts in which one symbol is expanded
LANDMARKS = ("kernel", "registry", "glue")


class Search:
    """`guides` are symbols to make for at no cost."""

    def __init__(self, linker: Linker, entry: Frame, guides: Collection[Symbol] = ()) -> None:
        self.graph = Graph(entry.symbol)
        self.expanded: Counter[Symbol] = Counter()
        self._allows = linker.cpp.catalogue.configuration.allows
        self._guides = guides
        self._order = count()
        self._queue: list[tuple[float, int, Frame, str, Symbol | None]] = [
            (0, next(self._order), entry, entry.symbol.condition, None)
        ]
        self._done: set[tuple[Frame, str]] = set()
        self._cut: set[Symbol] = set()

    def run(self, budget: int, is_enough: Callable[[Symbol], bool] = lambda _: False) -> bool:
        """Expand until so many symbols are known. True when it ended on a symbol that `is_enough`."""
        while self._queue and len(self.expanded) < budget:
            cost, _, frame, condition, parent = heapq.heappop(self._queue)
            symbol = frame.symbol
            if (frame, "") in self._done or (frame, condition) in self._done:
                continue
            if self.expanded[symbol] >= MAX_CONTEXTS * (1 if symbol.role in ("cpp", "kernel") else 8):
                self._cut.add(symbol)
                continue
            self._done.add((frame, condition))
            self.expanded[symbol] += 1
            self.graph.parents.setdefault(symbol, parent)
            self._expand(frame, cost, condition)
            if is_enough(symbol):
                return True
        return False

    @property
    def exhausted(self) -> bool:
        return all(
            (frame, condition) in self._done or (frame, "") in self._done for _, _, frame, condition, _ in self._queue
        )

    def _expand(self, frame: Frame, cost: float, condition: str) -> None:
        symbol, expansion = frame.symbol, frame.expand()
        for hop in expansion.hops:
            onwards = conjoin(condition, hop.condition, hop.target.symbol.condition)
            if self._allows(onwards):
                self.graph.add_hop(symbol, hop)
                heapq.heappush(
                    self._queue, (self._cost(cost, symbol, hop), next(self._order), hop.target, onwards, symbol)
                )
        for halt in expansion.halts:
            self.graph.add_halt(symbol, halt)
        self.graph.throws.setdefault(symbol, {}).update(dict.fromkeys(expansion.throws))

    def _cost(self, so_far: float, source: Symbol, hop: Hop) -> float:
        """Code does its own work in long functions near by; short ones far away are mostly utilities."""
        target = hop.target.symbol
        if target in self._guides:
            return 0
        if target.role in LANDMARKS or source.role in LANDMARKS:
            return so_far * 0.75
        distance = (
            0 if target.path == source.path else 1 + source.path.count("/") - shared_folders(source.path, target.path)
        )
        is_short = target.end_line - target.line < 4
        return so_far + 1 + 0.4 * min(distance, 4) + 0.5 * is_short + 0.5 * (hop.confidence == "possible")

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
        return self.graph.chain(name, symbols, bool(first or self._cut), "backward" if backward else "forward")


def trace(linker: Linker, name: str, entry: Frame, limit: int = MAX_NODES) -> Chain:
    """What an entry reaches: at most `limit` nodes, spent first on the paths to glue, registries and kernels."""
    search = Search(linker, entry)
    search.run(limit)
    landmarks = [symbol for role in LANDMARKS for symbol in search.graph.parents if symbol.role == role]
    return search.chain(name, search.graph.fitting(landmarks, limit), linker.backward)
