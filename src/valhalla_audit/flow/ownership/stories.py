"""The life of a subject that a template names: where Python makes it, what allocates its memory, what releases it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase

from valhalla_audit.link.frames import Frame
from valhalla_audit.link.linker import Linker
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Symbol
from valhalla_audit.model.condition import conjoin
from valhalla_audit.model.lifecycle import Episode, Stage
from valhalla_audit.templates.allocators import Subject

MAX_FRAMES = 150  # that one search reads


def tell(linker: Linker) -> list[Episode]:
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
        """The shortest chain to each end. Creation ends at the first native code; the others at a driver or a pool."""
        is_followed: Callable[[Symbol], bool] = self._is_wanted if stage != "create" else lambda _: True
        allows = self._linker.cpp.catalogue.configuration.allows
        first = start.symbol
        queue: deque[tuple[Frame, tuple[Step, ...], str]] = deque(
            [(start, (Step(first.path, first.line, first.name),), first.condition)]
        )
        seen = {start}  # frames, as one function goes different ways for objects of different classes
        for _ in range(MAX_FRAMES):
            if not queue:
                return
            frame, steps, condition = queue.popleft()
            symbol = frame.symbol
            if (
                symbol.role == "glue"
                if stage == "create"
                else symbol is not first and _matches(symbol, self._subject.pools)
            ):
                yield Episode(subject=self._subject.id, stage=stage, start=first.name, end=symbol.name, steps=steps)
                if stage == "create":
                    return
                continue
            expansion = frame.expand()
            for halt in (each for each in expansion.halts if each.name in apis):
                last = Step(halt.path, halt.line, f"{symbol.name} calls {halt.name}")
                yield Episode(
                    subject=self._subject.id, stage=stage, start=first.name, end=halt.name, steps=(*steps, last)
                )
            for hop in expansion.hops:
                target = hop.target.symbol
                if hop.target not in seen and is_followed(target) and allows(both := conjoin(condition, hop.condition)):
                    seen.add(hop.target)
                    verb = "calls" if hop.confidence == "exact" else "may call"
                    queue.append(
                        (hop.target, (*steps, Step(hop.path, hop.line, f"{symbol.name} {verb} {target.name}")), both)
                    )

    def _is_wanted(self, symbol: Symbol) -> bool:
        return not self._subject.through or _matches(symbol, self._subject.through + self._subject.pools)


def _matches(symbol: Symbol, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(f"::{symbol.name}", f"*::{pattern}") for pattern in patterns)
