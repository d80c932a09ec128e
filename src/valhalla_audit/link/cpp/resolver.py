"""The C++ side of the linker. Each layer uses only those before it: `Program`, `Reader`, `Framer`, and this."""

from __future__ import annotations

from collections.abc import Set

from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp.expansion import CppExpander
from valhalla_audit.link.cpp.frames import CppFrame, Expanded, Framer


class CppResolver(Framer):
    """The top layer of the resolver, and the one that other packages hold: it expands a frame into edges."""

    def within(self, unit: Set[str]) -> CppResolver:
        """A resolver that knows only these files, so that its answers depend on nothing else."""
        return CppResolver(self.index, self.plan, self.includes.builds, self.catalogue.within(unit), self.includes)

    @memoised("fact", None)
    def expanded(self, frame: CppFrame) -> Expanded:
        expander = CppExpander(self, frame.reading, frame.key, frame.function)
        expander.expand(frame.root or frame.reading.body.block)
        if frame.function:
            expander.implied(frame.function)
        return Expanded(expander.result, expander.sites)
