"""What each edge costs, and so the order in which a search spends its nodes.

A frame shares its reader's attention among its callees: each costs more, the more of them there are. Edges through
glue and registries cost almost nothing. The path that a template calls its runtime is free, but leaving it is dear,
since every entry has the same side roads there.
"""

import math
from collections.abc import Sequence

from valhalla_audit.chains.interest import subject_of
from valhalla_audit.link.frames import FrameEdge
from valhalla_audit.link.nearness import shared_folders
from valhalla_audit.model.chain import Symbol
from valhalla_audit.model.patterns import GLOB, Patterns
from valhalla_audit.templates.schema import Template

_BORDER = 0.1
_UTILITY = 12.0
_OFF_THE_RUNTIME = 3.0
_SETTING_UP = 1.0
_ACCESSOR = 1.5
_SAME_SUBJECT = 0.3  # a factor
_FARTHEST = 4  # folders


class Costs:
    """The costs of edges in a search from one entry."""

    def __init__(self, settings: Sequence[Template], entry: Symbol) -> None:
        self._is_utility = Patterns([name for each in settings for name in each.fold], GLOB).matches
        self._is_runtime = Patterns([name for each in settings for name in each.runtime], GLOB).matches
        self._subject = subject_of(entry.name)

    def of(self, source: Symbol, edges: Sequence[FrameEdge]) -> list[float]:
        targets = {edge.target.symbol for edge in edges if not self._is_utility(edge.target.symbol.name)}
        # Rounded, because the last digit of a logarithm varies by platform.
        crowd = round(math.log2(1 + len(targets)) / 2, 3)
        return [self._cost(source, edge, crowd) for edge in edges]

    def _cost(self, source: Symbol, edge: FrameEdge, crowd: float) -> float:
        target = edge.target.symbol
        if self._is_runtime(target.name):
            return 0
        if self._is_utility(target.name):
            return _UTILITY
        is_join = edge.kind == "registry" or bool(edge.handed)
        if is_join or source.role in ("glue", "registry") or target.role in ("glue", "kernel"):
            return _BORDER
        cost = crowd + _SETTING_UP * (edge.kind in ("construct", "destruct"))
        if target.role == "cpp":
            # Native code does its own work in long functions near by; short ones far away are mostly accessors.
            folders = 1 + source.path.count("/") - shared_folders(source.path, target.path)
            cost += 0.4 * min(folders, _FARTHEST) * (target.path != source.path)
            cost += _ACCESSOR * edge.target.traits.is_short
        if self._subject & subject_of(target.name):
            return cost * _SAME_SUBJECT
        return cost + _OFF_THE_RUNTIME * self._is_runtime(source.name)
