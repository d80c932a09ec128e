"""`call_chain.json`: the chains of all entries, side by side in one graph.

Chains share no node. A function that two entries reach may call different targets under each, so merging them
would show paths that neither has.
"""

from itertools import count
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from valhalla_audit.model.chain import Chain, Edge, Node, Raise, Stop


class ChainStart(Struct, frozen=True):
    """A chain's nodes run from the one with the id `node` up to the next entry's."""

    entry: str
    node: str
    direction: Literal["forward", "backward", "callers"]
    truncated: bool


class _Graph(Struct):
    entries: list[ChainStart]
    nodes: list[Node]
    edges: list[Edge]
    stops: list[Stop]
    raises: list[Raise]
    truncated: bool


def renumbered(chains: list[Chain]) -> list[Chain]:
    """The same chains with the ids that the file gives them."""
    numbers = count()

    def renumber(chain: Chain) -> Chain:
        ids = {node.id: f"n{next(numbers)}" for node in chain.nodes}
        return replace(
            chain,
            nodes=[replace(node, id=ids[node.id]) for node in chain.nodes],
            edges=[replace(edge, source=ids[edge.source], target=ids[edge.target]) for edge in chain.edges],
            stops=[replace(stop, source=ids[stop.source]) for stop in chain.stops],
            raises=[replace(throw, source=ids[throw.source]) for throw in chain.raises],
        )

    return [renumber(chain) for chain in chains]


def write_chains(chains: list[Chain]) -> bytes:
    graph = _Graph([], [], [], [], [], any(chain.truncated for chain in chains))
    for chain in renumbered(chains):
        graph.entries.append(ChainStart(chain.entry, chain.nodes[0].id, chain.direction, chain.truncated))
        graph.nodes += chain.nodes
        graph.edges += chain.edges
        graph.stops += chain.stops
        graph.raises += chain.raises
    members = (b'"%s": %s' % (name.encode(), _by_line(getattr(graph, name))) for name in graph.__struct_fields__)
    return b"{" + b",\n".join(members) + b"}\n"


def read_chains(data: bytes) -> list[Chain]:
    """Raises ValueError unless the graph falls apart into the chains that it lists."""
    try:
        graph = msgspec.json.decode(data, type=_Graph)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from error
    starts = {entry.node: entry for entry in graph.entries}
    chains: list[Chain] = []
    home: dict[str, Chain] = {}
    for node in graph.nodes:
        if entry := starts.get(node.id):
            chains.append(Chain(entry.entry, [], [], [], entry.truncated, [], entry.direction))
        if not chains or node.id in home:
            raise ValueError(f"node {node.id} is listed twice or belongs to no entry")
        home[node.id] = chains[-1]
        chains[-1].nodes.append(node)
    if len(chains) != len(graph.entries):
        raise ValueError("an entry has no node")
    try:
        for edge in graph.edges:
            if home[edge.source] is not home[edge.target]:
                raise ValueError(f"the edge from {edge.source} to {edge.target} joins two chains")
            home[edge.source].edges.append(edge)
        for stop in graph.stops:
            home[stop.source].stops.append(stop)
        for throw in graph.raises:
            home[throw.source].raises.append(throw)
    except KeyError as error:
        raise ValueError(f"there is no node {error.args[0]}") from error
    return chains


def _by_line(value: list[Struct] | bool) -> bytes:
    """One item a line: small, and kind to grep and diff."""
    if isinstance(value, list) and value:
        return b"[\n" + b",\n".join(map(msgspec.json.encode, value)) + b"\n]"
    return msgspec.json.encode(value)
