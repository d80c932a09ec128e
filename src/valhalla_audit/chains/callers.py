"""Search backwards: what reaches a function, and by which paths an entry reaches it."""

from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice

from valhalla_audit.chains.graph import Graph
from valhalla_audit.chains.search import Search
from valhalla_audit.link.frames import Fixed, Frame, Halt, Hop
from valhalla_audit.link.linker import Linker
from valhalla_audit.model.chain import MAX_NODES, Chain, Symbol
from valhalla_audit.model.condition import conjoin
from valhalla_audit.model.patterns import split_name

MAX_CANDIDATES = 600  # functions read in search of one symbol's callers
READ_PER_NODE = 8  # and in all, for each node allowed
_TO_BUDGET = 6  # a search for one target may look at this many times the nodes allowed


def climb(linker: Linker, starts: Sequence[Symbol], limit: int) -> tuple[Graph, bool]:
    """The callers of some symbols at every remove, those that lead to Python first; and whether any were left out."""
    graph = Graph(starts[0])
    graph.parents.update(dict.fromkeys(starts))
    queue = deque((start, start.condition) for start in starts)
    allows = linker.cpp.catalogue.configuration.allows
    reads, truncated = limit * READ_PER_NODE, False
    while queue:
        target, condition = queue.popleft()
        for number, frame in enumerate(linker.callers(target)):
            reads -= 1
            if number == MAX_CANDIDATES or reads < 0 or len(graph.parents) >= limit:
                graph.add_halt(
                    target, Halt(target.name, "budget", target.path, target.line, "it may have more callers")
                )
                truncated = True
                break
            source = frame.symbol
            for hop in frame.expand().hops:
                if hop.target.symbol == target and allows(both := conjoin(condition, hop.condition, source.condition)):
                    graph.add_hop(source, hop)
                    if source not in graph.parents:
                        graph.parents[source] = target
                        is_border = source.role == "glue" or (source.role == "python" and target.role != "python")
                        (queue.appendleft if is_border else queue.append)((source, both))
    return graph, truncated


def trace_callers(linker: Linker, name: str, entry: Frame, limit: int = MAX_NODES) -> Chain:
    overloads = [hop for hop in entry.expand().hops if hop.kind == "overload"]
    graph, truncated = climb(linker, [entry.symbol, *(hop.target.symbol for hop in overloads)], limit)
    for hop in overloads:
        graph.parents[hop.target.symbol] = entry.symbol
        graph.hops[hop.target.symbol, entry.symbol] = [hop]
    return graph.chain(name, list(graph.parents), truncated, "callers")


def trace_outside_callers(linker: Linker, name: str, is_stop: Callable[[str], bool], limit: int) -> Chain | None:
    """The callers of a function that the tree only calls. Its node stands at the first of those calls."""
    word, cpp = split_name(name)[-1], linker.cpp
    frames = map(cpp.frame, islice(cpp.mentioning(word), MAX_CANDIDATES + 1))
    read = [(frame.symbol, frame.expand().halts) for frame in frames]
    calls = [
        (symbol, halt) for symbol, halts in read for halt in halts if halt.reason == "external" and is_stop(halt.name)
    ]
    if not calls:
        return None
    first, kept = calls[0][1], calls[: max(limit - 1, 1)]
    outside = Fixed(Symbol(first.name, "cpp", first.path, first.line, first.line, note="outside the tree"))
    graph, truncated = climb(linker, [symbol for symbol, _ in kept], limit - 1)
    graph.parents = {outside.symbol: None} | {
        symbol: parent or outside.symbol for symbol, parent in graph.parents.items()
    }
    for symbol, halt in kept:
        condition = cpp.catalogue.condition(halt.path, halt.line)
        graph.add_hop(symbol, Hop(outside, "call", "exact", halt.path, halt.line, word, condition))
    return graph.chain(name, list(graph.parents), truncated or kept != calls or len(read) > MAX_CANDIDATES, "callers")


def trace_to(
    linker: Linker,
    name: str,
    entry: Frame,
    targets: Sequence[Symbol],
    is_stop: Callable[[str], bool],
    limit: int = MAX_NODES,
) -> tuple[Chain, list[str]]:
    """The paths from an entry to any of the targets, or to a stop whose name `is_stop`; and the ids of their ends."""
    guides = climb(linker, targets, limit // 4)[0].parents if targets else {}
    search, wanted = Search(linker, entry, guides), set(targets)
    graph = search.graph

    def is_end(symbol: Symbol) -> bool:
        return symbol in wanted or any(is_stop(halt.name) for halt in graph.halts.get(symbol, {}).values())

    if search.run(limit * _TO_BUDGET, is_end):
        search.run(len(search.expanded) + limit // 2)
    ends = [symbol for symbol in graph.parents if is_end(symbol)]
    sources: dict[Symbol, list[Symbol]] = {}
    for source, target in graph.hops:
        sources.setdefault(target, []).append(source)
    leading, on_a_path = list(ends), set(ends)
    for symbol in leading:
        new = [source for source in sources.get(symbol, ()) if source not in on_a_path]
        leading += new
        on_a_path.update(new)
    graph.parents = {s: parent for s, parent in graph.parents.items() if s in on_a_path or parent is None}
    graph.halts = {s: {key: h for key, h in graph.halts.get(s, {}).items() if is_stop(h.name)} for s in ends}
    graph.throws = {}
    symbols = graph.fitting(ends, limit)
    truncated = not search.exhausted or len(symbols) < len(graph.parents)
    chain = graph.chain(name, symbols, truncated, "backward" if linker.backward else "forward")
    return search.with_kernels(chain, symbols), [
        node.id for node, symbol in zip(chain.nodes, symbols, strict=True) if symbol in ends
    ]
