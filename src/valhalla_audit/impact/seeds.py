"""The frames from which an impact spreads."""

from __future__ import annotations

from collections import defaultdict

from valhalla_audit.graph.arrays import Ints
from valhalla_audit.graph.calls import CallGraph
from valhalla_audit.graph.graph import Graph
from valhalla_audit.model.anchors import Step


class Seeds:
    """The changed things: `named` has the frames of each, by name.

    `code` names those whose own code changed. A frame that is not in `exact` may not use the changed thing after all.
    """

    def __init__(self, graph: Graph, calls: CallGraph) -> None:
        self.graph = graph
        self.calls = calls
        self.named: dict[str, set[int]] = defaultdict(set)
        self.code: set[str] = set()
        self.exact: set[int] = set()
        self.gaps: list[Step] = []

    def add_code(self, frames: Ints) -> None:
        """Frames whose own code has changed, each under its name."""
        names: dict[int, str] = {}
        for frame, symbol in zip(frames.tolist(), self.calls.symbols[frames].tolist(), strict=True):
            if symbol not in names:
                names[symbol] = self.graph.frame(self.calls, frame).symbol.name
            self.named[names[symbol]].add(frame)
        self.code.update(names.values())
        self.exact.update(frames.tolist())

    def add_users(self, name: str, frames: Ints, is_exact: bool) -> None:
        self.named[name].update(frames.tolist())
        self.exact.update(frames.tolist() if is_exact else ())
