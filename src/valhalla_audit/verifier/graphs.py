"""A pack's graph, for questions of your own."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from valhalla_audit.model.chain import chains_network
from valhalla_audit.model.errors import InputError
from valhalla_audit.model.reach import Paths
from valhalla_audit.verifier.received import MalformedError, Received
from valhalla_audit.witness.paths import flaws

if TYPE_CHECKING:
    from valhalla_audit.model.networks import Network


class Pack:
    """A pack of any released format, as a folder, `.zip` or `.tar.gz`. Opening one does not verify it."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self._received = Received(Path(path))

    def to_networkx(self) -> Network:
        """The paths from every public API; for a pack that has none, its chains."""
        try:
            paths = self._received.paths
            if paths and (flaw := next(flaws(paths), None)):
                raise InputError(f"the pack's paths are damaged: {flaw.reason}")
            return _paths_network(paths) if paths else chains_network(self._received.chains)
        except MalformedError as error:
            raise InputError(f"the pack's {error.problem.file} {error.problem.message}") from None


def _paths_network(paths: Paths) -> Network:
    """A node is a function in one context, so that every path in the graph is one that some API can take."""
    from valhalla_audit.model.networks import attributes, network

    graph = network({name: f"c{start}" for name, start in paths.starts.items()})
    graph.add_nodes_from((f"c{at}", attributes(paths.nodes[each.node])) for at, each in enumerate(paths.contexts))
    for at, context in enumerate(paths.contexts):
        for edge, target in zip(context.edges, context.targets, strict=True):
            graph.add_edge(f"c{at}", f"c{target}", **attributes(paths.edges[edge]))
    return graph
