"""Which functions are kernels, and which start one."""

from __future__ import annotations

from collections.abc import Sequence

from valhalla_audit.facts.cpp.extract import GIVEN, KERNEL
from valhalla_audit.facts.cpp.schema import Function, Trait
from valhalla_audit.index.reads import Input, Read
from valhalla_audit.link.cpp.program import Program
from valhalla_audit.model.patterns import GLOB_OF_CPP_END, Patterns
from valhalla_audit.templates.kernels import Launcher


class Launches:
    """Knows the launchers that the evidence templates declare, and which functions are kernels."""

    def __init__(self, cpp: Program, launchers: Sequence[Launcher]) -> None:
        self._cpp = cpp
        self._launchers = [(Patterns(each.call, GLOB_OF_CPP_END), each) for each in launchers]
        self._lasts = {name.rpartition("::")[2] for each in launchers for name in each.call}
        self._known: dict[str, tuple[bool, Read]] = {}

    def launcher(self, name: str) -> Launcher | None:
        if name.rpartition("::")[2] not in self._lasts:
            return None
        return next((each for names, each in reversed(self._launchers) if name in names), None)

    def may_be_kernel(self, word: str) -> bool:
        """A quick test of whether a word could name a kernel. Every name is asked about, so it avoids the memo."""
        known = self._known.get(word)
        if known is None:
            keys = KERNEL + word, GIVEN + word
            is_offered = any(map(self._cpp.index.defining_unnoted, keys))
            known = self._known[word] = is_offered, Read(tuple(map(Input.OFFERED.of, keys)))
        self._cpp.index.reads.current.add(known[1])
        return known[0]

    def is_kernel(self, function: Function) -> bool:
        return any(each.has(Trait.KERNEL) for each in self._cpp.definitions.of(function))
