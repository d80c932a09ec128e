"""The life cycle of a `[[subject]]`, such as a tensor: the call chains that create, allocate and release it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice, takewhile
from typing import Any

from msgspec import Struct

from valhalla_audit.chains.walk import Walk
from valhalla_audit.link.frames import Frame
from valhalla_audit.link.linker import Linker
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Symbol
from valhalla_audit.model.condition import conjoin
from valhalla_audit.model.lifecycle import Episode, Stage
from valhalla_audit.model.patterns import GLOB_OF_CPP_END, Patterns
from valhalla_audit.templates.allocators import Subject

MAX_FRAMES = 150  # that one search reads

_BINDINGS_TRIED = 3  # such as `__new__` and `__init__`
_EDGE = 1_000  # outweighs any distance


class _Way(Struct, frozen=True):
    frame: Frame
    steps: tuple[Step, ...]
    condition: str


def tell(linker: Linker) -> list[Episode]:
    """The episodes of every subject that the templates name. An episode is one chain, for one stage of its life."""
    return [episode for subject in linker.plan.settings.subject for episode in _Story(linker, subject).episodes()]


class _Story:
    def __init__(self, linker: Linker, subject: Subject) -> None:
        self._linker = linker
        self._subject = subject

    def episodes(self) -> Iterator[Episode]:
        subject, settings = self._subject, self._linker.plan.settings
        allocators = {name for each in settings.allocator if each.family in subject.families for name in each.names}
        releasers = {name for each in settings.releaser if each.family in subject.families for name in each.names}
        stages: list[tuple[Stage, tuple[str, ...], set[str]]] = [
            ("create", subject.created, set()),
            ("allocate", subject.allocated, allocators),
            ("release", subject.released, releasers),
        ]
        for stage, names, apis in stages:
            for name in names:
                found = [each for frame in self._linker.frames(name) for each in self._search(stage, frame, apis)]
                shortest = {(each.end, each.steps[-1]): each for each in reversed(found)}
                yield from [each for each in found if each in shortest.values()] or [
                    Episode(subject=subject.id, stage=stage, start=name)
                ]

    def _search(self, stage: Stage, start: Frame, apis: set[str]) -> Iterator[Episode]:
        """The shortest chain to each end: a driver or a pool.

        Creation goes through its binding to the constructor of the native class that has the Python one's name. Where
        there is none, it ends at the binding.
        """
        first = start.symbol
        origin = _Way(start, (Step(first.path, first.line, first.name),), first.condition)
        episode = partial(Episode, subject=self._subject.id, stage=stage, start=first.name)
        if stage != "create":
            pools = self._subject.pools
            ends = self._ends(stage, origin, apis, lambda symbol: symbol != first and _matches(symbol, pools))
            yield from (episode(end=end, steps=way.steps) for end, way in ends)
            return
        constructor = "{0}::{0}".format(first.name.rpartition(".")[2])
        bindings = list(islice(self._ends(stage, origin, apis, lambda symbol: symbol.role == "glue"), _BINDINGS_TRIED))
        beyond = (
            found
            for end, way in bindings
            for found in (self._ends(stage, way, apis, lambda symbol: _matches(symbol, (constructor,))) if end else ())
        )
        for end, way in islice(chain((each for each in beyond if each[0]), bindings), 1):
            yield episode(end=end, steps=way.steps)

    def _ends(
        self, stage: Stage, origin: _Way, apis: set[str], is_end: Callable[[Symbol], bool]
    ) -> Iterator[tuple[str, _Way]]:
        """Each end by its name, the nearest first. A search that is cut short ends on one with no name."""
        start, first = origin.frame, origin.frame.symbol
        # By frame, as one function goes different ways for objects of different classes.
        ways = {start: (0.0, origin)}

        def steps(frame: Frame, cost: float) -> Iterator[tuple[Frame, float]]:
            for way in () if is_end(frame.symbol) else self._onward(ways[frame][1], stage):
                total = cost + _EDGE + _distance(frame.symbol.path, way.frame.symbol.path)
                if way.frame not in ways or total < ways[way.frame][0]:
                    ways[way.frame] = total, way
                    yield way.frame, total

        for count, frame in enumerate(Walk[Any]([start], steps)):
            if count == MAX_FRAMES:
                note = f"the search ends after {MAX_FRAMES} functions from {first.name}"
                yield "", _Way(start, (Step(first.path, first.line, note),), "")
                return
            symbol, way = frame.symbol, ways[frame][1]
            if is_end(symbol):
                yield symbol.name, way
                continue
            for stop in (each for each in frame.expand().stops if each.name in apis):
                last = Step(stop.path, stop.line, f"{symbol.name} calls {stop.name}")
                yield stop.name, _Way(frame, (*way.steps, last), way.condition)

    def _onward(self, way: _Way, stage: Stage) -> Iterator[_Way]:
        allows = self._linker.cpp.catalogue.configuration.allows
        for edge in way.frame.expand().edges:
            target, condition = edge.target.symbol, conjoin(way.condition, edge.condition)
            if (stage == "create" or self._is_wanted(target)) and allows(condition):
                verb = "calls" if edge.confidence == "exact" else "may call"
                step = Step(edge.path, edge.line, f"{way.frame.symbol.name} {verb} {target.name}")
                yield _Way(edge.target, (*way.steps, step), condition)

    def _is_wanted(self, symbol: Symbol) -> bool:
        return not self._subject.through or _matches(symbol, self._subject.through + self._subject.pools)


def _matches(symbol: Symbol, patterns: tuple[str, ...]) -> bool:
    return symbol.name in Patterns(patterns, GLOB_OF_CPP_END)


def _distance(one: str, other: str) -> int:
    """In folders. Of two chains of one length, that which stays in one back end's folder is the likelier."""
    parts = one.split("/"), other.split("/")
    shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(*parts, strict=False)))
    return len(parts[0]) + len(parts[1]) - 2 * shared
