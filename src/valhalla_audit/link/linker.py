"""The one linker: it joins the two languages' resolvers through the bridges and registries."""

import re
from collections.abc import Iterator

from msgspec import structs

from valhalla_audit.index.index import Index
from valhalla_audit.link.cpp import entries as cpp_entries
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.frames import Fixed, Frame, Hop
from valhalla_audit.locate.grep import split_name
from valhalla_audit.model.chain import Symbol
from valhalla_audit.model.errors import InputError
from valhalla_audit.templates.plan import Plan

_PLACE = re.compile(r"(.+):(\d{1,9})")
_CHOICES_SHOWN = 12


class Linker:
    """`backward` follows gradients in place of forward kernels; `backend` keeps only that one's registrations."""

    def __init__(self, index: Index, plan: Plan, backward: bool = False, backend: str = "") -> None:
        self.index = index
        self.plan = plan
        self.backward = backward
        self.backend = backend
        self.cpp = CppResolver(index, plan)

    def frames(self, name: str) -> list[Frame]:
        """Everything that a name, the end of a name or `path:line` may mean."""
        if place := _PLACE.fullmatch(name):
            return self._at(place[1], int(place[2]))
        found = cpp_entries.entries(self.cpp, name)
        whole = [frame for frame in found if split_name(frame.symbol.name) == split_name(name)]
        return self.cpp.nearness.preferred("", whole or found, lambda frame: frame.symbol.path)

    def entry(self, name: str) -> Frame:
        """The one thing that a name means. Overloads and `#if` twins are gathered under one frame."""
        found = self.frames(name)
        if not found:
            raise self.unknown(name)
        if len({frame.symbol.name for frame in found}) > 1:
            symbols = sorted({frame.symbol for frame in found})
            choices = [f"{each.name}  ({each.path}:{each.line})" for each in symbols[:_CHOICES_SHOWN]]
            more = [f"and {len(symbols) - _CHOICES_SHOWN} more"] * (len(symbols) > _CHOICES_SHOWN)
            raise InputError(f"'{name}' is ambiguous: give more of the name, or path:line", "\n".join(choices + more))
        if len(found) == 1:
            return found[0]
        last = split_name(found[0].symbol.name)[-1]
        hops = (Hop(f, "overload", "possible", f.symbol.path, f.symbol.line, last, f.symbol.condition) for f in found)
        return Fixed(structs.replace(found[0].symbol, condition="", note=f"{len(found)} definitions"), tuple(hops))

    def unknown(self, name: str) -> InputError:
        """The error for a name that means nothing, with the nearest that do."""
        return InputError(f"no symbol named '{name}' in {self.index.snapshot.root}", self._suggestion(name))

    def callers(self, symbol: Symbol) -> Iterator[Frame]:
        """Frames that may have a hop to the symbol, likeliest first. Expanding one tells whether it has."""
        yield from cpp_entries.callers(self.cpp, symbol)

    def _at(self, path: str, line: int) -> list[Frame]:
        ending = "/" + path.replace("\\", "/").removeprefix("./")
        files = self.index.snapshot.files
        paths = [ending[1:]] if ending[1:] in files else [each for each in files if each.endswith(ending)]
        functions = (self.cpp.function_at(each, line) for each in paths if files[each].language == "cpp")
        return [self.cpp.frame(function) for function in functions if function]

    def _suggestion(self, name: str) -> str:
        from rapidfuzz import fuzz, process

        if _PLACE.fullmatch(name):
            return "no audited file has a function at that line"
        parts = split_name(name) or [""]
        short = sorted({key.rpartition("::")[2] for key in self.index.all_keys() if key[0] != "#"})
        near = process.extract(parts[-1], short, scorer=fuzz.ratio, processor=str.lower, limit=4, score_cutoff=70)
        names = sorted({frame.symbol.name for word, _, _ in near for frame in self.frames(word)[:200]})
        best = process.extract(name, names, scorer=fuzz.partial_ratio, processor=str.lower, limit=3)
        return f"did you mean {' or '.join(each for each, _, _ in best)}?" if best else ""
