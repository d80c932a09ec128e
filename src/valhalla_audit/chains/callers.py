"""Search backwards through the stored graph: the exact reverse of what `search.py` follows."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from msgspec import structs

from valhalla_audit.chains.found import Discovered
from valhalla_audit.chains.walk import Walk
from valhalla_audit.graph.arrays import NOWHERE, ints
from valhalla_audit.graph.calls import CallGraph
from valhalla_audit.graph.graph import Graph
from valhalla_audit.graph.shapes import checksum
from valhalla_audit.graph.stored import Vertex
from valhalla_audit.link.frames import FixedFrame, Frame, FrameEdge, FrameStop
from valhalla_audit.model.chain import Chain, Symbol
from valhalla_audit.model.condition import conjoin

_DIRECT_SHARE = 0.8  # of the nodes, that direct callers may take before any is followed to an API
_UNREACHED = 1000  # further than any frame is from an API
_MAX_CONDITIONS = 6  # under which one frame is followed

_State = tuple[int, str]  # a frame, under the `#if` conditions on the way from it


class _Climb:
    """The backward search. It takes direct callers first, then whichever is nearest to a public API."""

    def __init__(self, graph: Graph, root: Symbol, starts: Sequence[int], limit: int) -> None:
        self.found = Discovered(root)
        self._graph = graph
        self._calls = calls = graph.calls
        self._limit = limit
        self._starts = set(starts)
        self._direct: set[int] = set()
        self._kept: dict[int, Symbol] = {}
        self._conditions: dict[int, set[str]] = {}
        self._taken: list[int] = []
        walk = Walk([(each, self._symbol(each).condition) for each in starts], self._steps, self._admits)
        for frame, condition in walk:
            parent = walk.parents[frame, condition]
            self.found.parents.setdefault(self._symbol(frame), self._symbol(parent[0]) if parent else root)
        self.truncated = self._add_edges(np.unique(ints(self._taken)))
        self.truncated |= bool(len(calls.cut)) and self._add_cuts()

    def _symbol(self, frame: int) -> Symbol:
        return self._kept.get(int(self._calls.symbols[frame])) or self._graph.frame(self._calls, frame).symbol

    def _admits(self, state: _State) -> bool:
        frame, condition = state
        key = int(self._calls.symbols[frame])
        if key not in self._kept and len(self._kept) >= self._limit:
            return False
        known = self._conditions.setdefault(frame, set())
        if "" in known:
            return False
        known.add(condition)
        self._kept[key] = self._symbol(frame)
        return True

    def _steps(self, state: _State, cost: float) -> Iterator[tuple[_State, float]]:
        calls, (frame, condition) = self._calls, state
        edges = calls.callers.of_one(frame)
        callers = calls.sources[edges]
        depths = np.where(calls.depths[callers] == NOWHERE, max(cost, _UNREACHED) + 1, calls.depths[callers])
        columns = edges, callers, calls.symbols[callers], calls.condition_numbers[edges]
        rows = zip(depths.tolist(), *(each.tolist() for each in columns), strict=True)
        for depth, edge, caller, symbol, number in sorted(rows):
            if self._graph.allows(both := conjoin(condition, calls.conditions[number])):
                self._taken.append(edge)
                if frame in self._starts and len(self._direct) < self._limit * _DIRECT_SHARE:
                    self._direct.add(symbol)
                is_crowded = len(self._conditions.get(caller, ())) >= _MAX_CONDITIONS
                yield (caller, "" if is_crowded else both), 0 if symbol in self._direct else depth + 1

    def _add_edges(self, edges: np.ndarray) -> bool:
        """Add the edges between the symbols that were kept. Gives whether any caller was left out."""
        calls, kept = self._calls, self._kept
        sources, targets = calls.symbols[calls.sources[edges]], calls.symbols[calls.targets[edges]]
        is_kept = np.isin(sources, ints(kept))
        keys = np.stack((sources, targets, calls.flags[edges], calls.condition_numbers[edges]))[:, is_kept]
        wanted: dict[int, list[int]] = {}
        for edge in edges[is_kept][np.unique(keys, axis=1, return_index=True)[1]].tolist():
            wanted.setdefault(int(calls.sources[edge]), []).append(int(calls.numbers[calls.targets[edge]]))
        for caller in sorted(wanted, key=lambda each: _place(self._symbol(each))):
            leaving = self._graph.frame(calls, caller).edges_by_callee()
            for each in (each for callee in leaving if callee in wanted[caller] for each in leaving[callee]):
                self.found.add_edge(self._symbol(caller), each)
        for symbol in (kept[key] for key in np.unique(targets[~is_kept]).tolist()):
            self.found.add_stop(
                symbol, FrameStop(symbol.name, "budget", symbol.path, symbol.line, "it has more callers")
            )
        return not is_kept.all()

    def _add_cuts(self) -> bool:
        calls = self._calls
        cut = [self._kept[key] for key in np.unique(calls.symbols[calls.cut]).tolist() if key in self._kept]
        for each in cut:
            self.found.add_stop(each, FrameStop(each.name, "budget", each.path, each.line, "not read for every caller"))
        return bool(cut)

    def symbols(self) -> list[Symbol]:
        """The nearest first, and equally near ones by their places."""
        return sorted(self.found.parents, key=lambda each: (len(self.found.path_to(each)), _place(each)))


def _place(symbol: Symbol) -> tuple[str, int, Symbol]:
    return symbol.path, symbol.line, symbol


def frames_of(graph: Graph, calls: CallGraph, symbols: Sequence[Symbol]) -> list[int]:
    """Every context in which the graph has these symbols."""
    here = (calls.in_file(symbol.path) for symbol in symbols)
    near = (frames[calls.nodes["line"][frames] == symbol.line] for frames, symbol in zip(here, symbols, strict=True))
    candidates = dict.fromkeys(frame for frames in near for frame in frames.tolist())
    return [frame for frame in candidates if graph.frame(calls, frame).symbol in symbols]


def leading_to(graph: Graph, symbols: Sequence[Symbol], word: str) -> Callable[[Frame], bool]:
    """Gives a test of whether a frame may lead to any of the symbols; with none, to a stop that ends in `word`."""
    calls = graph.calls
    ends = ints(frames_of(graph, calls, symbols)) if symbols else calls.stopping[calls.stops["name"] == checksum(word)]
    is_leading = calls.leading_to(ends)

    def guide(frame: Frame) -> bool:
        (position,) = calls.numbered(ints([frame.number if isinstance(frame, Vertex) else frame.identity().number]))
        return bool(position == NOWHERE or is_leading[position])

    return guide


def trace_callers(graph: Graph, name: str, entry: Frame, limit: int) -> Chain:
    """The chain of an entry's callers, direct and indirect, in at most `limit` nodes."""
    overloads = [edge for edge in entry.expand().edges if edge.kind == "overload"]
    starts = frames_of(graph, graph.calls, [edge.target.symbol for edge in overloads] or [entry.symbol])
    climb = _Climb(graph, entry.symbol, starts, limit - bool(overloads))
    for edge in overloads:
        climb.found.edges[edge.target.symbol, entry.symbol] = [edge]
    return climb.found.chain(name, climb.symbols(), climb.truncated, "callers")


def trace_outside_callers(graph: Graph, name: str, word: str, is_it: Callable[[str], bool], limit: int) -> Chain | None:
    """The callers of a function that the tree only calls. Its node stands at the first of those calls."""
    calls = graph.calls
    frames = np.unique(calls.stopping[calls.stops["name"] == checksum(word)])
    found: dict[Symbol, tuple[list[int], FrameStop]] = {}
    for frame in frames[np.lexsort((calls.symbols[frames], calls.depths[frames] == NOWHERE))].tolist():
        vertex = graph.frame(calls, frame)
        for stop in [each for each in vertex.expand().stops if each.reason == "external" and is_it(each.name)][:1]:
            found.setdefault(vertex.symbol, ([], stop))[0].append(frame)
        if len(found) > limit:
            break
    if not found:
        return None
    kept = sorted(list(found)[: max(limit - 1, 1)], key=_place)
    first = found[kept[0]][1]
    outside = FixedFrame(Symbol(first.name, "cpp", first.path, first.line, first.line, note="outside the tree"))
    climb = _Climb(graph, outside.symbol, [frame for symbol in kept for frame in found[symbol][0]], max(limit - 1, 1))
    for symbol, (_, stop) in ((symbol, found[symbol]) for symbol in kept):
        condition = graph.linker.cpp.catalogue.condition(stop.path, stop.line)
        climb.found.add_edge(symbol, FrameEdge(outside, "call", "exact", stop.path, stop.line, word, condition))
    chain = climb.found.chain(name, climb.symbols(), climb.truncated, "callers")
    return structs.replace(chain, truncated=chain.truncated or len(kept) < len(found))
