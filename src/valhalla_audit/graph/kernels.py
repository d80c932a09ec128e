"""The kernels of a tree: the functions that are registered or handed over as such, and those that run on a device."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

import numpy as np
from msgspec import Struct

from valhalla_audit.graph.arrays import NOWHERE, Adjacency, Ints, Mask, ints, marking
from valhalla_audit.graph.calls import CallGraph
from valhalla_audit.graph.dtypes import FrameDtypes
from valhalla_audit.graph.graph import Graph
from valhalla_audit.graph.shapes import EdgeFlag, StopFlag
from valhalla_audit.model.chain import Symbol


class Kernel(Struct):
    symbol: Symbol
    backends: list[str]
    frames: Ints
    dtypes: tuple[str, ...]


class Kernels:
    """`numbers` has, for each frame, its kernel's position in `all`. `frames` are those that have one."""

    def __init__(self, graph: Graph, calls: CallGraph) -> None:
        self._graph = graph
        self._calls = calls
        registered = calls.symbols[calls.targets[calls.flagged(EdgeFlag.TO_KERNEL)]]
        is_kernel = calls.having("kernel") | np.isin(calls.symbols, np.concatenate((registered, _outermost(calls))))
        self.frames = np.flatnonzero(is_kernel)
        self._dtypes = FrameDtypes(calls)
        symbols, numbers = np.unique(calls.symbols[self.frames], return_inverse=True)
        self.numbers = np.full(calls.size, NOWHERE)
        self.numbers[self.frames] = numbers
        labels: dict[int, set[str]] = defaultdict(set)
        named = calls.numbered(ints(number for number, _ in calls.kernels)).tolist()
        for frame, (_, backend) in zip(named, calls.kernels, strict=True):
            labels[int(self.numbers[frame]) if frame != NOWHERE else NOWHERE].add(backend)
        groups = Adjacency(len(symbols), numbers)
        self.all = [self._kernel(self.frames[groups.of_one(n)], labels[n]) for n in range(len(symbols))]

    def _kernel(self, frames: Ints, labels: set[str]) -> Kernel:
        frame = self._graph.frame(self._calls, frames[0])
        symbol = frame.symbol
        backends = sorted(
            labels or filter(None, [self._graph.backends.of_kernel(symbol.path, frame.traits.compiled_for)])
        )
        return Kernel(symbol, backends, frames, self._dtypes.of(frames, is_registered=symbol.role != "kernel"))

    @cached_property
    def by_backend(self) -> dict[str, int]:
        """The kernels of each back end, as bits. Labels that stand for none of the templates' are left out."""
        declared, found = self._graph.backends.ids, defaultdict[str, int](int)
        for number, kernel in enumerate(self.all):
            for backend in (each for each in kernel.backends if each in declared or not declared):
                found[backend] |= 1 << number
        return dict(sorted(found.items()))

    def why_unreached(self, kernel: Kernel) -> str:
        calls, frames = self._calls, kernel.frames
        callers = calls.sources[calls.callers.of(frames)[0]]
        reasons = [
            (calls.depths[frames] != NOWHERE, "no build compiles a whole path to it"),
            (self._by_gradients[frames], "only the gradients of reached operators lead to it"),
            (self._by_operators[frames], "no public API is seen to run an operator that leads to it"),
            (self._by_stops[frames], "a call that was not followed may lead to it"),
            (self._by_bindings[frames], "no public API is seen to call a binding that leads to it"),
        ]
        otherwise = "nothing that calls it is reached" if len(callers) else "no call or launch of it was found"
        return next((reason for applies, reason in reasons if applies.any()), otherwise)

    def _below(self, starts: Ints) -> Mask:
        return np.not_equal(self._calls.below(starts), NOWHERE)

    @cached_property
    def _by_gradients(self) -> Mask:
        calls = self._calls
        return self._below(calls.targets[~calls.forward & (calls.depths[calls.sources] != NOWHERE)])

    @cached_property
    def _by_operators(self) -> Mask:
        return self._below(np.flatnonzero(self._calls.having("registry")))

    @cached_property
    def _by_bindings(self) -> Mask:
        return self._below(np.flatnonzero(self._calls.having("glue")))

    @cached_property
    def _by_stops(self) -> Mask:
        calls = self._calls
        names = calls.stops["name"][calls.stops_flagged(StopFlag.HIDING) & (calls.depths[calls.stopping] != NOWHERE)]
        return self._below(np.flatnonzero(np.isin(calls.nodes["name"], names) & calls.having("cpp", "kernel")))


def _outermost(calls: CallGraph) -> Ints:
    """The symbols of the Python for a device that no other such code calls. The rest are helpers, unless launched."""
    frames = calls.numbered(ints(number for number, _ in calls.compiled))
    is_compiled = marking(calls.size, frames[frames != NOWHERE])
    helpers = frames[np.array([is_helper for _, is_helper in calls.compiled], bool) & (frames != NOWHERE)]
    inner = calls.targets[is_compiled[calls.sources] & (calls.symbols[calls.sources] != calls.symbols[calls.targets])]
    return np.setdiff1d(calls.symbols[is_compiled], calls.symbols[np.concatenate((inner, helpers))])
