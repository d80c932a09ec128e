"""Join the calls of several trees. Of a mounted tree, only what the calls into it lead to is read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import cast

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from valhalla_audit.graph.arrays import NOWHERE, Ints, ints, positions
from valhalla_audit.graph.calls import CallGraph, Tables
from valhalla_audit.graph.mounts import Mount, MountedVertex
from valhalla_audit.graph.shapes import EdgeFlag, StopFlag, checksum, site_of
from valhalla_audit.index.reads import Input
from valhalla_audit.link import exports
from valhalla_audit.model.condition import conjoin
from valhalla_audit.model.mounts import Crossing


class _Link(Struct, array_like=True):
    """An edge between trees, by the frames' numbers among them all. `site` is that of the stop that it replaces."""

    source: int
    target: int
    tree: str
    site: int
    condition: str
    row: Crossing


class JoinedCalls(CallGraph):
    """`parts` has each tree's own calls."""

    def __init__(self, parts: dict[Mount, CallGraph], links: list[_Link]) -> None:
        self.parts = parts
        self._links = links
        self._firsts = np.cumsum([0, *(each.size for each in parts.values())])
        nodes = np.concatenate([_placed(mount, calls) for mount, calls in parts.items()])
        self._order = np.argsort(nodes["number"])
        self._places = np.argsort(self._order)
        super().__init__(self._tables(nodes[self._order]))

    def origin(self, position: int) -> tuple[Mount, CallGraph, int]:
        """The tree of a frame, with that tree's calls and the frame's position in them."""
        place = int(self._order[position])
        part = int(self._firsts.searchsorted(place, "right")) - 1
        return *list(self.parts.items())[part], place - int(self._firsts[part])

    def joined(self, mount: Mount, own: Ints) -> Ints:
        """Where the frames at some positions in a tree's own calls stand here."""
        places: Ints = self._places[own + self._firsts[list(self.parts).index(mount)]]
        return places

    def crossings(self, kernels: Ints) -> list[Crossing]:
        """`kernels` has the number of each frame's kernel, or `NOWHERE`."""
        below: dict[Crossing, set[int]] = defaultdict(set)
        reached: dict[int, list[int]] = {}
        for link in self._links:
            if link.target not in reached:
                reached[link.target] = kernels[self.below(self.numbered(ints([link.target]))) != NOWHERE].tolist()
            below[link.row].update(reached[link.target])
        return sorted(replace(row, kernels=len(found - {NOWHERE})) for row, found in below.items())

    def _tables(self, nodes: np.ndarray) -> Tables:
        parts, links, numbers = self.parts, self._links, np.ascontiguousarray(nodes["number"])
        sources, targets = (positions(numbers, ints(getattr(each, end) for each in links)) for end in _ENDS)
        conditions = list(dict.fromkeys(each for calls in parts.values() for each in calls.conditions))
        conditions = list(dict.fromkeys([*conditions, *(each.condition for each in links)]))
        numbered = {condition: number for number, condition in enumerate(conditions)}
        stopping = self._column("stopping")
        stops = np.concatenate([calls.stops for calls in parts.values()])
        is_left = ~np.isin(stopping << 32 | stops["site"], sources << 32 | ints(each.site for each in links))
        flags = [EdgeFlag.POSSIBLE * (each.row.confidence == "possible") for each in links]
        of_edges = [ints(map(numbered.__getitem__, each.conditions))[each.condition_numbers] for each in parts.values()]
        return Tables(
            apis=next(iter(parts.values())).apis,
            nodes=nodes.tobytes(),
            sources=_stored(self._column("sources"), sources),
            targets=_stored(self._column("targets"), targets),
            flags=b"".join(calls.flags.tobytes() for calls in parts.values()) + bytes(flags),
            condition_numbers=_stored(*of_edges, ints(numbered[each.condition] for each in links)),
            conditions=conditions,
            stopping=_stored(stopping[is_left]),
            stops=stops[is_left].tobytes(),
            cut=self._column("cut").tolist(),
            kernels=[(number ^ m.salt, label) for m, calls in parts.items() for number, label in calls.kernels],
            instances=[(a ^ m.salt, b ^ m.salt, of) for m, calls in parts.items() for a, b, of in calls.instances],
            compiled=[(number ^ m.salt, helps) for m, calls in parts.items() for number, helps in calls.compiled],
        )

    def _column(self, name: str) -> Ints:
        return np.concatenate([self.joined(mount, getattr(calls, name)) for mount, calls in self.parts.items()])


_ENDS = ("source", "target")


def join(mounts: Sequence[Mount], own: CallGraph, key: str) -> JoinedCalls:
    """The first mount is the audited tree, whose calls are given. `key` tells these and the others' states apart."""
    parts, links = dict[Mount, CallGraph](), list[_Link]()
    for mount in mounts:
        wanted = sorted({link.row.name for link in links if link.tree == mount.name})
        parts[mount] = calls = mount.graph.calls_of_exports(wanted) if mount.name else own
        if mount.later:
            name = f"links {key} {checksum(' '.join(wanted))}"
            links += mount.graph.linker.index.remember(name, list[_Link], partial(_links, mount, calls))
    return JoinedCalls(parts, links)


def _links(mount: Mount, calls: CallGraph) -> list[_Link]:
    mount.graph.linker.index.reads.note(Input.EVERYTHING)
    found = []
    for caller in _candidates(mount, calls):
        for stop, edge in caller.crossings():
            target = cast("MountedVertex", edge.target)
            row = Crossing(
                name=stop.name, caller=caller.symbol.name, path=edge.path, line=edge.line, target=target.symbol.name,
                target_path=target.symbol.path, target_line=target.symbol.line, confidence=edge.confidence,
            )  # fmt: skip
            condition = conjoin(caller.symbol.condition, edge.condition, target.symbol.condition)
            found.append(_Link(caller.number, target.number, target.mount.name, site_of(stop), condition, row))
    return found


def _candidates(mount: Mount, calls: CallGraph) -> Iterator[MountedVertex]:
    """The frames with a stop that a later tree may provide for, as far as the arrays can tell."""
    linkers = [each.graph.linker for each in mount.later]
    is_likely = np.isin(calls.stops["name"], [checksum(name) for each in linkers for name in exports.last_names(each)])
    if any(each.index.listed("python") for each in linkers):
        is_likely |= calls.having("python")[calls.stopping]
    frames = np.unique(calls.stopping[is_likely & ~calls.stops_flagged(StopFlag.NAMELESS)])
    return (MountedVertex(mount, mount.graph.frame(calls, frame)) for frame in frames.tolist())


def _placed(mount: Mount, calls: CallGraph) -> np.ndarray:
    """A tree's nodes, under the numbers and paths that they have among all the trees."""
    if not mount.name:
        return calls.nodes
    nodes = calls.nodes.copy()
    nodes["number"] ^= mount.salt
    nodes["symbol"] ^= mount.salt
    paths = {checksum(path): checksum(mount.prefix + path) for path in mount.graph.linker.index.snapshot.tree.paths}
    nodes["path"] = [paths.get(each, 0) for each in nodes["path"].tolist()]
    return nodes


def _stored(*columns: Ints) -> bytes:
    return np.concatenate(columns).astype(np.int32).tobytes()
