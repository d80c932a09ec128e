"""Search the calls with their `#if` conditions, so that no path is taken which no build compiles."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from valhalla_audit.graph.arrays import NOWHERE, Adjacency, Ints, Mask, firsts
from valhalla_audit.graph.calls import CallGraph
from valhalla_audit.model.condition import conjoin

MAX_CONDITIONS = 32  # told apart in one search; a path with a further one is taken to have none
_MACRO = re.compile(r"(!?)(?:defined\()?([A-Za-z_]\w*)")
_INTRICATE = re.compile(r"!\(|[<>=]")


class Unfolded:
    """A graph whose node `n` is the frame `frames[n]` under one condition. Edges point the way that the search went.

    `edges` has the call behind each. A node is `depths` edges from `origins`, the first of the nearest starts.
    """

    def __init__(
        self, calls: CallGraph, starts: Ints, usable: Mask, allows: Callable[[str], bool], backwards: bool = False
    ) -> None:
        near, far = (calls.targets, calls.sources) if backwards else (calls.sources, calls.targets)
        adjacency = calls.callers if backwards and usable is calls.forward else Adjacency(calls.size, near, usable)
        contested = _contested(calls, usable) if len(starts) else np.zeros(len(calls.conditions), bool)
        self.size = 0
        self._numbers: dict[str, np.ndarray] = defaultdict(lambda: np.full(calls.size, NOWHERE, np.int32))
        self._fresh: list[tuple[str, Ints, Ints, Ints]] = []
        self.starts = self._place("", starts, np.arange(len(starts)))
        nodes, links, depth = [], [], 0
        while self._fresh:
            level, self._fresh = self._fresh, []
            for condition, frames, placed, origins in level:
                nodes.append((frames, np.full(len(frames), depth), origins))
                edges, owners = adjacency.of(frames)
                numbers = calls.condition_numbers[edges] * contested[calls.condition_numbers[edges]]
                for number in np.unique(numbers).tolist():
                    if allows(both := conjoin(condition, calls.conditions[number])):
                        chosen = numbers == number
                        ends = self._place(both, far[edges[chosen]], origins[owners[chosen]])
                        links.append((placed[owners[chosen]], ends, edges[chosen]))
            depth += 1
        self.frames, self.depths, self.origins = _joined(nodes)
        self.sources, self.targets, self.edges = _joined(links)

    def _place(self, condition: str, frames: Ints, origins: Ints) -> Ints:
        """The node of each frame. One that was met under no condition serves under any."""
        if condition not in self._numbers and len(self._numbers) >= MAX_CONDITIONS:
            condition = ""
        plain, own = self._numbers[""], self._numbers[condition]
        new = np.flatnonzero((plain[frames] == NOWHERE) & (own[frames] == NOWHERE))
        if len(new := new[firsts(frames[new])]):
            own[frames[new]] = placed = np.arange(self.size, self.size + len(new))
            self.size += len(new)
            self._fresh.append((condition, frames[new], placed, origins[new]))
        return np.where(plain[frames] == NOWHERE, own[frames], plain[frames]).astype(np.int64)

    def leading_to(self, ends: Mask, usable: Mask | None = None) -> Mask:
        depths = Adjacency(self.size, self.targets, usable).depths(self.sources, np.flatnonzero(ends))
        return np.not_equal(depths, NOWHERE)


def _joined(parts: Iterable[tuple[Ints, Ints, Ints]]) -> tuple[Ints, Ints, Ints]:
    empty = np.zeros(0, np.int64)
    first, second, third = map(np.concatenate, zip((empty, empty, empty), *parts, strict=True))
    return first, second, third


def _contested(calls: CallGraph, usable: Mask) -> Mask:
    """The conditions that may contradict another: they test a macro that is also tested the other way."""
    used = np.flatnonzero(np.bincount(calls.condition_numbers[usable])).tolist()
    signs: dict[str, set[str]] = defaultdict(set)
    for condition in (calls.conditions[number] for number in used):
        for sign, macro in _MACRO.findall(condition):
            signs[macro].update(("", "!") if _INTRICATE.search(condition) else (sign,))
    found = np.zeros(len(calls.conditions), bool)
    for number in used:
        found[number] = any(len(signs[macro]) > 1 for _, macro in _MACRO.findall(calls.conditions[number]))
    return found
