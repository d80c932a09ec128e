"""From the edges that show what each API reaches to the nodes, edges and contexts that a pack holds."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from valhalla_audit.graph.arrays import NOWHERE, Adjacency, Ints, Mask, ints
from valhalla_audit.graph.calls import CallGraph
from valhalla_audit.graph.graph import Graph
from valhalla_audit.graph.kernels import Kernels
from valhalla_audit.graph.shapes import EdgeFlag
from valhalla_audit.graph.unfolding import Unfolded
from valhalla_audit.link.frames import FrameEdge
from valhalla_audit.model.chain import Edge, Node
from valhalla_audit.model.reach import Context, Paths


def witnessed_paths(
    graph: Graph, calls: CallGraph, cone: Unfolded, is_kept: Mask, starts: Mapping[str, int], kernels: Kernels
) -> Paths:
    """Nodes and edges stand in the order of their places, and contexts in that of their nodes."""
    leaving = Adjacency(cone.size, cone.sources, is_kept)
    kept = np.flatnonzero(leaving.depths(cone.targets, ints(starts.values())) != NOWHERE)
    nodes, node_of = _nodes(graph, calls, cone.frames[kept], kernels)
    order = np.lexsort((calls.numbers[cone.frames[kept]], node_of))
    kept, node_of = kept[order], node_of[order]
    context_of = np.full(cone.size, NOWHERE)
    context_of[kept] = np.arange(len(kept))
    links, owners = leaving.of(kept)
    ends = context_of[cone.targets[links]]
    edges, edge_of = _edges(graph, calls, cone.edges[links], node_of[owners], node_of[ends])
    bounds = np.searchsorted(owners, np.arange(len(kept) + 1)).tolist()
    taken, reached = edge_of.tolist(), ends.tolist()
    contexts = [
        Context(node, tuple(taken[first:last]), tuple(reached[first:last]))
        for node, first, last in zip(node_of.tolist(), bounds, bounds[1:], strict=False)
    ]
    return Paths(nodes, edges, contexts, {name: int(context_of[starts[name]]) for name in sorted(starts)})


def _nodes(graph: Graph, calls: CallGraph, frames: Ints, kernels: Kernels) -> tuple[list[Node], Ints]:
    _, first, numbers = np.unique(calls.symbols[frames], return_index=True, return_inverse=True)
    symbols = [graph.frame(calls, frame).symbol for frame in frames[first].tolist()]
    as_kernel = kernels.numbers[frames[first]].tolist()
    order = sorted(range(len(symbols)), key=lambda at: (symbols[at].path, symbols[at].line, symbols[at]))
    nodes = []
    for number, at in enumerate(order):
        s, kernel = symbols[at], as_kernel[at]
        role, backend = (s.role, s.backend) if kernel == NOWHERE else ("kernel", " ".join(kernels.all[kernel].backends))
        dtypes = () if kernel == NOWHERE else kernels.all[kernel].dtypes
        nodes.append(Node(f"g{number}", s.name, role, s.path, s.line, s.end_line, s.condition, backend, s.note, dtypes))
    return nodes, np.argsort(ints(order))[numbers]


def _edges(graph: Graph, calls: CallGraph, made: Ints, sources: Ints, targets: Ints) -> tuple[list[Edge], Ints]:
    """One for each pair of nodes, confidence and condition, as the first context that takes it shows it."""
    is_possible = calls.flagged(EdgeFlag.POSSIBLE)[made]
    conditions = calls.condition_numbers[made]
    keys = ((sources * (targets.max(initial=0) + 1) + targets) * len(calls.conditions) + conditions) * 2 + is_possible
    _, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
    callers, callees = calls.sources[made[first]].tolist(), calls.numbers[calls.targets[made[first]]].tolist()
    columns = (each[first].tolist() for each in (sources, targets, is_possible, conditions))
    shown, edges, last = [], dict[int, dict[int, list[FrameEdge]]](), NOWHERE
    for caller, callee, source, target, possible, condition in zip(callers, callees, *columns, strict=True):
        if source != last:
            edges, last = {}, source
        if caller not in edges:
            edges[caller] = graph.frame(calls, caller).edges_by_callee()
        edge = _fitting(edges[caller][callee], possible, calls.conditions[condition])
        each = Edge(
            source=f"g{source}", target=f"g{target}", kind=edge.kind, confidence=edge.confidence, path=edge.path,
            line=edge.line, condition=edge.condition, token=edge.token, via=edge.via,
        )  # fmt: skip
        shown.append(each)
    distinct = {each: number for number, each in enumerate(dict.fromkeys(shown))}
    return list(distinct), ints(distinct[each] for each in shown)[numbers]


def _fitting(edges: list[FrameEdge], is_possible: bool, condition: str) -> FrameEdge:
    """`condition` is that of the call together with those of both its ends."""
    return min(
        edges, key=lambda edge: ((edge.confidence == "possible") != is_possible, edge.condition not in condition)
    )
