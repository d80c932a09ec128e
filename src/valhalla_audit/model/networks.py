"""Chains and paths as networkx graphs, for questions of your own."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import networkx as nx
from msgspec.structs import asdict

if TYPE_CHECKING:
    from valhalla_audit.model.chain import Chain, Edge, Node
    from valhalla_audit.model.reach import Paths

    Network = nx.MultiDiGraph[str]


def of_chains(chains: Iterable[Chain]) -> Network:
    """A node goes by its id, and has its `stops`. `graph["entries"]` has the first node of each entry."""
    graph: Network = nx.MultiDiGraph(entries={})
    for chain in chains:
        graph.graph["entries"][chain.entry] = chain.nodes[0].id
        graph.add_nodes_from((node.id, _attributes(node) | {"stops": []}) for node in chain.nodes)
        for edge in chain.edges:
            graph.add_edge(edge.source, edge.target, **_attributes(edge))
        for stop in chain.stops:
            graph.nodes[stop.source]["stops"].append(stop)
    return graph


def of_paths(paths: Paths) -> Network:
    """A node is a function in one context, so that every path in the graph is one that some API can take."""
    graph: Network = nx.MultiDiGraph(entries={name: f"c{start}" for name, start in paths.starts.items()})
    graph.add_nodes_from((f"c{at}", _attributes(paths.nodes[each.node])) for at, each in enumerate(paths.contexts))
    for at, context in enumerate(paths.contexts):
        for edge, target in zip(context.edges, context.targets, strict=True):
            graph.add_edge(f"c{at}", f"c{target}", **_attributes(paths.edges[edge]))
    return graph


def _attributes(item: Node | Edge) -> dict[str, Any]:
    return {name: value for name, value in asdict(item).items() if name not in ("id", "source", "target")}
