"""The paths from an entry to one target."""

from collections.abc import Callable

from valhalla_audit.chains.search import Search
from valhalla_audit.chains.walk import Walk
from valhalla_audit.link.frames import Frame
from valhalla_audit.model.chain import Chain, Symbol

_GUIDED_BUDGET = 50  # a search that meets only frames which lead to the target may look at this many times the nodes

Guide = Callable[[Frame], bool]


def trace_to(
    start: Callable[[Guide | None], Search],
    name: str,
    targets: list[Symbol],
    is_stop: Callable[[str], bool],
    guide: Callable[[], Guide],
    limit: int,
) -> tuple[Chain, list[str]]:
    """The paths to any of the targets, or to a stop whose name `is_stop`; and the ids of their ends.

    A plain search comes first, since it needs no graph of the whole tree. If it settles nothing, `guide` is asked which
    frames lead to the target.
    """
    search, wanted = start(None), set(targets)

    def is_end(symbol: Symbol) -> bool:
        return symbol in wanted or any(is_stop(stop.name) for stop in search.found.stops.get(symbol, {}).values())

    is_found = search.run(limit, is_end)
    if not is_found and not (search.exhausted and search.is_whole):
        search = start(guide())
        is_found = search.run(limit * _GUIDED_BUDGET, is_end)
    if is_found:
        search.run(len(search.expanded) + limit // 2)
    found = search.found
    ends = [symbol for symbol in found.parents if is_end(symbol)]
    sources: dict[Symbol, list[Symbol]] = {}
    for source, target in found.edges:
        sources.setdefault(target, []).append(source)
    on_a_path = set(Walk(ends, lambda symbol, _: ((source, 0) for source in sources.get(symbol, ()))))
    found.parents = {s: parent for s, parent in found.parents.items() if s in on_a_path or parent is None}
    found.stops = {s: {key: h for key, h in found.stops.get(s, {}).items() if is_stop(h.name)} for s in ends}
    found.throws = {}
    symbols = found.fitting(ends, limit)
    truncated = not search.exhausted or len(symbols) < len(found.parents) or (search.is_cut and not ends)
    chain = search.with_kernels(found.chain(name, symbols, truncated, search.direction), symbols)
    return chain, [node.id for node, symbol in zip(chain.nodes, symbols, strict=True) if symbol in ends]
