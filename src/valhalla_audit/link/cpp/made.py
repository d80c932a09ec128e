"""The functions that macros define outside classes. No index has their names, so each is found from a macro's use."""

from __future__ import annotations

import re
from collections.abc import Iterator

from valhalla_audit.facts.cpp.extract import GIVEN, PASTING
from valhalla_audit.facts.cpp.schema import Function, MacroUse, Trait
from valhalla_audit.index.memo import Memo, memoised
from valhalla_audit.link.cpp.bodies import Bodies
from valhalla_audit.link.cpp.catalogue import Catalogue

_WORD = re.compile(r"[A-Za-z_]\w*")
_PASTED = re.compile(r"\w+(?:\s*##\s*\w+)+")
_MAX_MACROS = 64  # that one leads to


class MacroMade:
    """Finds a macro-defined function by name, expanding only the uses that could define it."""

    def __init__(self, memo: Memo, catalogue: Catalogue, bodies: Bodies) -> None:
        self.memo = memo
        self._catalogue = catalogue
        self._bodies = bodies

    @memoised("fact", [])
    def named(self, name: str) -> list[Function]:
        """The functions whose whole name is a macro's argument, as in `DEFINE(relu)`."""
        uses = (use for facts in self._catalogue.offering(GIVEN + name) for use in facts.uses if name in use.arguments)
        return [each for use in self._catalogue.active(list(uses)) for each in self._of(use) if each.name == name]

    def pasted(self, name: str, path: str) -> list[Function]:
        """The functions of one file whose name a macro pastes together with `##`."""
        pattern, uses = self._pasting(path)
        likely = (use for use in uses if any(each and each in name for each in use.arguments))
        return [f for use in likely for f in self._of(use) if f.name == name] if pattern.fullmatch(name) else []

    def anywhere(self, name: str) -> list[Function]:
        """The functions of this name that macros define in either way, in any file."""
        pasted = (each for path in self._catalogue.files(PASTING) for each in self.pasted(name, path))
        return list(dict.fromkeys([*self.named(name), *pasted]))

    def kernels(self, path: str) -> Iterator[Function]:
        for use in self._catalogue.active(self._catalogue.index.cpp(path).uses):
            if any("__global__" in body or "kernel void" in body for body in self._texts(use.name)):
                yield from (each for each in self._of(use) if each.has(Trait.KERNEL) and each.body)

    def _of(self, use: MacroUse) -> list[Function]:
        has_body = use.function is not None or any("{" in body for body in self._texts(use.name))
        if use.has(Trait.MEMBER) or not has_body:
            return []
        return [each for each in self._bodies.generated(use).functions if not each.has(Trait.MEMBER | Trait.MACRO)]

    @memoised("fact", (re.compile("(?!)"), []))
    def _pasting(self, path: str) -> tuple[re.Pattern[str], list[MacroUse]]:
        """What the names that a file's macros put together look like, and the uses that may do so."""
        file = self._catalogue.index.snapshot.files.get(path)
        uses = self._catalogue.index.cpp(path).uses if file and file.language == "cpp" else []
        shapes, names = set[str](), set[str]()
        for name in {use.name for use in uses}:
            for define in (each for macro in self._reached(name) for each in self._bodies.defines(macro)):
                for pasted in _PASTED.findall(define.body) if "##" in define.body else ():
                    pieces = (each.strip() for each in pasted.split("##"))
                    shapes.add("".join(r"\w*" if each in (define.parameters or ()) else each for each in pieces))
                    names.add(name)
        either = "|".join(re.sub(r"(?:\\w\*)+", r"\\w*", each) for each in sorted(shapes))
        return re.compile(either or "(?!)"), self._catalogue.active([use for use in uses if use.name in names])

    def _texts(self, macro: str) -> Iterator[str]:
        return (each.body for name in self._reached(macro) for each in self._bodies.defines(name))

    @memoised("fact", [])
    def _reached(self, macro: str) -> list[str]:
        """A macro, and the macros that it leads to; none that an evidence template gives a meaning to."""
        found = [] if self._bodies.meanings.of(macro) else [macro]
        for name in found:
            words = dict.fromkeys(word for each in self._bodies.defines(name) for word in _WORD.findall(each.body))
            found += [word for word in words if word not in found and self._bodies.is_expandable(word)]
            del found[_MAX_MACROS:]
        return found
