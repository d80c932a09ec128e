"""What a search has found, and the chain that is made of the part of it that fits."""

from collections.abc import Iterable, Sequence
from typing import Literal

from valhalla_audit.chains.raises import Propagation
from valhalla_audit.link.frames import INHERITED, FrameEdge, FrameStop, Thrown
from valhalla_audit.model.chain import Chain, Edge, Node, Stop, Symbol


class Discovered:
    """The symbols that a search has met, in order, with their edges, stops and throws.

    Of several calls from one symbol to another, the surest and first stands for all.
    """

    def __init__(self, root: Symbol) -> None:
        self.parents: dict[Symbol, Symbol | None] = {root: None}
        self.edges: dict[tuple[Symbol, Symbol], list[FrameEdge]] = {}
        self.stops: dict[Symbol, dict[tuple[str, str], FrameStop]] = {}
        self.throws: dict[Symbol, dict[Thrown, None]] = {}
        self._instances: dict[Symbol, set[tuple[Symbol, str]]] = {}
        self._conditions: dict[tuple[Symbol, Symbol], set[str]] = {}

    def add_edge(self, source: Symbol, edge: FrameEdge) -> None:
        if edge.dtypes:
            self._instances.setdefault(source, set()).update((edge.target.symbol, each) for each in edge.dtypes)
        known = self.edges.setdefault((source, edge.target.symbol), [])
        conditions = self._conditions.setdefault((source, edge.target.symbol), set())
        if edge.condition and conditions.isdisjoint(("", edge.condition)):
            known.append(edge)
        elif not any(_covers(other, edge) for other in known):
            known[:] = [*(other for other in known if not _covers(edge, other)), edge]
        conditions.add(edge.condition)

    def add_stop(self, source: Symbol, stop: FrameStop) -> None:
        self.stops.setdefault(source, {}).setdefault((stop.name, stop.reason), stop)

    def dtypes(self) -> dict[Symbol, set[str]]:
        """The element types that the calls found instantiate each symbol for."""
        found: dict[Symbol, set[str]] = {}
        pending = [pair for pairs in self._instances.values() for pair in pairs if pair[1] != INHERITED]
        for symbol, dtype in pending:
            if dtype not in found.setdefault(symbol, set()):
                found[symbol].add(dtype)
                pending += [(callee, dtype) for callee, each in self._instances.get(symbol, ()) if each == INHERITED]
        return found

    def chosen_dtypes(self, caller: Symbol) -> set[str]:
        return {each for _, each in self._instances.get(caller, ())} - {INHERITED}

    def path_to(self, symbol: Symbol) -> list[Symbol]:
        """The path from the root to a symbol, by the way that it was first reached."""
        path = [symbol]
        while (parent := self.parents[path[-1]]) is not None:
            path.append(parent)
        return path[::-1]

    def fitting(self, first: Iterable[Symbol], limit: int) -> list[Symbol]:
        """At most `limit` symbols: the paths to `first` while they fit, then the rest in the order found."""
        kept: dict[Symbol, None] = {}
        for symbol in (*first, *self.parents):
            new = [each for each in self.path_to(symbol) if each not in kept] if symbol not in kept else []
            if len(kept) + len(new) <= limit:
                kept.update(dict.fromkeys(new))
        return [symbol for symbol in self.parents if symbol in kept]

    def chain(
        self,
        entry: str,
        symbols: Sequence[Symbol],
        truncated: bool,
        direction: Literal["forward", "backward", "callers"] = "forward",
    ) -> Chain:
        ids = {symbol: f"n{number}" for number, symbol in enumerate(symbols)}
        nodes = [
            Node(ids[s], s.name, s.role, s.path, s.line, s.end_line, s.condition, s.backend, s.note) for s in symbols
        ]
        edges = [
            Edge(
                source=ids[source], target=ids[target], kind=edge.kind, confidence=edge.confidence, path=edge.path,
                line=edge.line, condition=edge.condition, token=edge.token, via=edge.via,
            )
            for (source, target), between in self.edges.items()
            if source in ids and target in ids
            for edge in between
        ]  # fmt: skip
        stops = [
            Stop(
                source=ids[symbol], name=stop.name, reason=stop.reason, path=stop.path, line=stop.line,
                detail=stop.detail, candidates=stop.candidates,
            )
            for symbol in symbols
            for stop in self.stops.get(symbol, {}).values()
        ]  # fmt: skip
        raises = Propagation(self.edges, ids).raises(self.throws) if direction != "callers" else []
        return Chain(entry, nodes, edges, stops, truncated, raises, direction)


def _covers(one: FrameEdge, other: FrameEdge) -> bool:
    return one.condition in ("", other.condition) and one.confidence <= other.confidence
