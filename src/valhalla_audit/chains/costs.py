"""What each hop costs, and so the order in which a search spends its nodes.

A frame shares its reader's attention among its callees: each costs more, the more of them there are. Hops through
glue and registries cost nothing, and neither does the path that a template calls its runtime.
"""

import fnmatch
import math
import re
from collections.abc import Callable, Sequence
from functools import cache

from valhalla_audit.link.frames import Hop
from valhalla_audit.link.nearness import shared_folders
from valhalla_audit.model.chain import Symbol
from valhalla_audit.templates.schema import Template

_UTILITY = 12.0
_SHORT_LINES = 4


class Costs:
    def __init__(self, settings: Template) -> None:
        self.is_utility = cache(_matcher(settings.fold))
        self.is_runtime = cache(_matcher(settings.runtime))

    def of(self, source: Symbol, hops: Sequence[Hop]) -> list[float]:
        crowd = math.log2(1 + len({hop.target.symbol for hop in hops if not self.is_utility(hop.target.symbol.name)}))
        return [self._cost(source, hop, crowd) for hop in hops]

    def _cost(self, source: Symbol, hop: Hop, crowd: float) -> float:
        target = hop.target.symbol
        if self.is_runtime(target.name):
            return 0
        if self.is_utility(target.name):
            return _UTILITY
        if source.role in ("glue", "registry") or target.role in ("glue", "kernel") or hop.kind == "registry":
            return 0.1
        # Code does its own work in long functions near by; short ones far away are mostly accessors.
        folders = 1 + source.path.count("/") - shared_folders(source.path, target.path)
        distance = 0 if target.path == source.path or target.role == "registry" else min(folders, 4)
        is_short = target.end_line - target.line < _SHORT_LINES and target.role == "cpp"
        return 0.5 * crowd + (0.1 if target.role == "python" else 0.4) * distance + is_short


def _matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    match = re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)").match
    return lambda name: match(name) is not None
