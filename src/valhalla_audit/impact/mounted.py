"""Targets in mounted trees. Each tree finds its own seeds, which then spread through the calls of them all."""

from __future__ import annotations

from valhalla_audit.graph.arrays import ints
from valhalla_audit.graph.joined import JoinedGraph
from valhalla_audit.graph.joining import JoinedCalls
from valhalla_audit.impact.mentions import TextMentions
from valhalla_audit.impact.seeds import Seeds
from valhalla_audit.impact.targets import ImpactTargets
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.errors import InputError

_UNCALLED = "no call from the source is seen to lead to {}, and a mounted tree is read only along those calls"


class MountedTargets:
    def __init__(self, graph: JoinedGraph, calls: JoinedCalls) -> None:
        self._graph = graph
        self._calls = calls
        self._trees = {mount: ImpactTargets(mount.graph, own) for mount, own in calls.parts.items()}
        self.own = self._trees[graph.mounts[""]]

    def add(self, given: str) -> None:
        """Add a path or a name, as the first tree that knows it means it."""
        errors = []
        for mount, inner in self._graph.meaning(given):
            seeds = self._trees[mount].seeds
            try:
                self._trees[mount].add(given if inner == given else f"./{inner}")
            except InputError as error:
                if mount.graph.symbols(inner):
                    raise
                errors.append(error)
                continue
            if mount.name and not any(seeds.named.values()):
                seeds.gaps.append(Step("", 0, _UNCALLED.format(given)))
            return
        raise errors[0]

    def mentions(self) -> dict[str, TextMentions]:
        """The text search of each tree, by the prefix of its paths."""
        return {mount.prefix: targets.mentions for mount, targets in self._trees.items()}

    def seeds(self) -> Seeds:
        joined = Seeds(self._graph, self._calls)
        for mount, own in ((mount, targets.seeds) for mount, targets in self._trees.items()):
            for name, frames in own.named.items():
                joined.named[name].update(self._calls.joined(mount, ints(frames)).tolist())
            joined.exact.update(self._calls.joined(mount, ints(own.exact)).tolist())
            joined.code |= own.code
            joined.gaps += map(mount.placed, own.gaps)
        return joined
