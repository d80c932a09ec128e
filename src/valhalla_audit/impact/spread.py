"""Follow the callers of what has changed, up to the public APIs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from valhalla_audit.graph.arrays import NOWHERE, Adjacency, Ints, ints
from valhalla_audit.graph.calls import CallGraph
from valhalla_audit.graph.condensing import Condensed, members
from valhalla_audit.graph.graph import Graph
from valhalla_audit.graph.unfolding import Unfolded
from valhalla_audit.impact.gaps import MAX_GAPS, Gaps
from valhalla_audit.impact.mentions import TextMentions
from valhalla_audit.impact.seeds import Seeds
from valhalla_audit.model.impact import Affected, Impact


class _Callers:
    """All that leads to some frames. `causes` has, for each of those, the changed things that it stands for as bits."""

    def __init__(self, graph: Graph, calls: CallGraph, causes: dict[int, int]) -> None:
        self._calls = calls
        self._causes = causes
        self.unfolded = found = Unfolded(calls, ints(causes), calls.forward, graph.allows, backwards=True)
        self.depths = np.full(calls.size, NOWHERE)
        self.depths[found.frames[::-1]] = found.depths[::-1]

    def causes_of(self, frames: Ints) -> list[int]:
        found, distinct = self.unfolded, set(self._causes.values())
        if len(distinct) < 2:
            return [sum(distinct)] * len(frames)
        nodes_of = Adjacency(self._calls.size, found.frames)
        is_wanted = found.leading_to(np.isin(found.frames, frames))
        condensed = Condensed(found.size, found.sources, found.targets, is_wanted[found.targets])
        bits = condensed.scatter(dict(zip(found.starts.tolist(), self._causes.values(), strict=True)))
        causes, (nodes, owners) = [0] * len(frames), nodes_of.of(frames)
        for node, owner in zip(nodes.tolist(), owners.tolist(), strict=True):
            causes[owner] |= bits[node]
        return causes


def measure(seeds: Seeds, mentions: Mapping[str, TextMentions]) -> Impact:
    """The impact of some seeds. `mentions` has the text search of each tree, by the prefix of its paths."""
    graph, calls, names = seeds.graph, seeds.calls, sorted(seeds.named)
    causes: dict[int, int] = defaultdict(int)
    for number, name in enumerate(names):
        for frame in sorted(seeds.named[name]):
            causes[frame] |= 1 << number
    forward = _Callers(graph, calls, causes)
    # An operator's gradient runs on behalf of the APIs that run the operator.
    turning = np.flatnonzero(~calls.forward & (forward.depths[calls.targets] != NOWHERE))
    operators: dict[int, int] = defaultdict(int)
    for frame, bits in zip(calls.sources[turning].tolist(), forward.causes_of(calls.targets[turning]), strict=True):
        operators[frame] |= bits
    backward = _Callers(graph, calls, operators)
    further = int(forward.depths[calls.targets[turning]].min()) + 1 if len(turning) else 0
    is_exact = calls.exact_callers.depths(calls.sources, ints(seeds.exact)) != NOWHERE

    apis: dict[int, Affected] = {}
    for callers, offset in ((backward, further), (forward, 0)):
        numbers = np.flatnonzero(callers.depths[calls.starts] != NOWHERE)
        for number, bits in zip(numbers.tolist(), callers.causes_of(calls.starts[numbers]), strict=True):
            api, frame = calls.apis[number], calls.starts[number]
            apis[number] = Affected(
                name=api.name, confidence="exact" if is_exact[frame] and callers is forward else "possible",
                distance=int(callers.depths[frame]) + offset, path=api.path, line=api.line,
                changed=tuple(names[each] for each in members(bits)), backward=callers is backward,
            )  # fmt: skip
    depths = np.where(forward.depths == NOWHERE, backward.depths, forward.depths)
    glue = np.flatnonzero(calls.having("glue") & (depths != NOWHERE)).tolist()
    hiding = (gap for prefix, own in mentions.items() for gap in Gaps(graph, calls, own, depths, prefix).find())
    gaps = list(dict.fromkeys([*seeds.gaps, *hiding]))[:MAX_GAPS]
    return Impact(
        changed=names,
        declarations=[name for name in names if name not in seeds.code],
        apis=sorted(apis.values(), key=lambda api: (api.distance, api.name)),
        bindings=sorted({graph.frame(calls, frame).symbol.name for frame in glue}),
        complete=not gaps,
        gaps=gaps,
    )
