"""The graph of a tree together with those that are mounted on it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from valhalla_audit.graph.graph import Graph
from valhalla_audit.graph.mounts import Mount, MountedVertex
from valhalla_audit.graph.stored import Vertex
from valhalla_audit.index.derived import digest
from valhalla_audit.link.frames import Device, Frame
from valhalla_audit.link.registries.backends import Backends
from valhalla_audit.model.chain import Symbol
from valhalla_audit.model.mounts import split_path
from valhalla_audit.templates.schema import Template

if TYPE_CHECKING:
    from valhalla_audit.graph.calls import CallGraph
    from valhalla_audit.graph.joining import JoinedCalls


class _Backends(Backends):
    """A file's back end is what its own tree says."""

    def __init__(self, mounts: Mapping[str, Mount]) -> None:
        super().__init__([table for each in mounts.values() for table in each.graph.linker.plan.settings.backend])
        self.ids = list(dict.fromkeys(self.ids))
        self._mounts = mounts

    def of_kernel(self, path: str, label: str = "") -> str:
        name, inner = split_path(path, self._mounts)
        return self._mounts[name].graph.backends.of_kernel(inner, label)

    def _holding(self, path: str) -> Device:
        name, inner = split_path(path, self._mounts)
        return self._mounts[name].graph.backends.holding(inner)


class JoinedGraph(Graph):
    """Calls lead from each tree into those after it, and never back. A name means what the first to have it says."""

    def __init__(self, own: Graph, mounted: Mapping[str, Graph]) -> None:
        super().__init__(own.linker)
        later: list[Mount] = []
        for name, graph in reversed([("", own), *mounted.items()]):
            later = [Mount(name, graph, later), *later]
        self.mounts = {each.name: each for each in later}
        self.backends = _Backends(self.mounts)
        self._own = own

    @cached_property
    def key(self) -> str:
        indexes = {name: each.graph.linker.index for name, each in self.mounts.items() if name}
        return digest([(name, each.derived.state, each.derived.terms) for name, each in indexes.items()])

    @property
    def settings(self) -> list[Template]:
        return [each.graph.linker.plan.settings for each in self.mounts.values()]

    def labels(self) -> set[str]:
        return {label for each in self.mounts.values() for label in each.graph.labels()}

    def mentions(self, word: str) -> bool:
        return any(each.graph.mentions(word) for each in self.mounts.values())

    def symbols(self, name: str) -> list[Symbol]:
        return [mount.placed(each) for mount, inner in self.meaning(name) for each in mount.graph.symbols(inner)]

    def named(self, name: str) -> Vertex:
        trees = self.meaning(name)
        mount, inner = next((each for each in trees if each[0].graph.symbols(each[1])), trees[0])
        return MountedVertex(mount, mount.graph.named(inner))

    def meaning(self, name: str) -> list[tuple[Mount, str]]:
        """The trees in which to look for a name or a path, each with its spelling there."""
        tree, inner = split_path(name, self.mounts)
        return [(self.mounts[tree], inner)] if tree else [(each, name) for each in self.mounts.values()]

    def entry(self, frame: Frame) -> Vertex:
        return MountedVertex(self.mounts[""], self._own.entry(frame))

    @cached_property
    def _calls(self) -> JoinedCalls:
        return self._joined("whole", self._own.calls)

    def calls_of_apis(self) -> CallGraph:
        return self._joined("of APIs", self._own.calls_of_apis())

    def calls_for_reach(self, paths: Sequence[str] = ()) -> CallGraph:
        own = self._own.calls_for_reach(paths)
        return self._joined(f"of {digest(own.numbers.tobytes())}", own)

    def frame(self, calls: CallGraph, position: int) -> Vertex:
        from valhalla_audit.graph.joining import JoinedCalls

        assert isinstance(calls, JoinedCalls)
        mount, own, place = calls.origin(position)
        return MountedVertex(mount, mount.graph.frame(own, place))

    def _joined(self, name: str, own: CallGraph) -> JoinedCalls:
        from valhalla_audit.graph.joining import join

        return join(list(self.mounts.values()), own, f"{name} {self.key}")
