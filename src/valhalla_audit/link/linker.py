"""The `Linker`, which joins the C++ and Python front ends through the bridges and registries."""

import re
from collections.abc import Sequence

from valhalla_audit.facts.cpp import ir
from valhalla_audit.index.index import Index
from valhalla_audit.index.reads import Input, bare_name
from valhalla_audit.link.bridges.foreign import foreign_rows
from valhalla_audit.link.bridges.natives import Bindings
from valhalla_audit.link.bridges.records import BindingTable
from valhalla_audit.link.bridges.trampolines import trampoline
from valhalla_audit.link.builds.builds import Builds
from valhalla_audit.link.builds.targets import Target
from valhalla_audit.link.cpp.entries import CppFrontEnd
from valhalla_audit.link.cpp.reading import Reading, Selection
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cython.exposure import cython_rows
from valhalla_audit.link.frames import Expansion, Frame, FrontEnd, gathered
from valhalla_audit.link.python.layout import import_names
from valhalla_audit.link.python.resolver import PythonResolver, library_calls
from valhalla_audit.link.registries.calls import RegistryHook
from valhalla_audit.link.registries.registries import Registries
from valhalla_audit.locate.grep import Query
from valhalla_audit.model.bindings import Binding
from valhalla_audit.model.errors import InputError
from valhalla_audit.model.patterns import split_name
from valhalla_audit.source.selection import Language
from valhalla_audit.templates.plan import Plan

_PLACE = re.compile(r"(.+):(\d{1,9})")
_CHOICES_SHOWN = 12


class _Hook(RegistryHook):
    """Intercepts C++ calls: first pybind11 trampolines back into Python, then the calls that templates describe."""

    def __init__(self, linker: "Linker") -> None:
        super().__init__(linker.registries, linker.plan.settings)
        self._linker = linker

    def call(self, reading: Reading, call: ir.Call, selection: Selection, key: str) -> Expansion | None:
        back = trampoline(self._linker.natives, self._linker.python.overrides, reading, call)
        return back or super().call(reading, call, selection, key)


class Linker:
    """Owns the resolvers of one tree, and finds the frames for a name, a file or a line in either language."""

    def __init__(self, index: Index, plan: Plan) -> None:
        self.index = index
        self.plan = plan
        self.cpp = CppResolver(index, plan, Builds(index, self._read_builds), hook=lambda: _Hook(self))
        self.natives = Bindings(self.cpp, self._survey)
        self.registries = Registries(self.cpp, plan.settings, lambda: library_calls(index, plan), lambda: self.python)
        self.python: PythonResolver = PythonResolver(index, plan, self.natives, self.registries)
        self._native = CppFrontEnd(self.cpp)
        self._front_ends: dict[Language, FrontEnd] = {"cpp": self._native, "python": self.python, "stub": self.python}

    def _read_builds(self) -> list[Target]:
        from valhalla_audit.link.builds.survey import survey

        return survey(self.index, self.plan)

    def _survey(self) -> BindingTable:
        from valhalla_audit.link.bridges.survey import survey

        return survey(self.cpp, lambda extension: import_names(self.index, extension))

    def bindings(self) -> list[Binding]:
        """The rows of `api_mapping.csv`."""
        foreign: list[Binding] = self.index.remember("foreign", list[Binding], self._foreign)
        return sorted(self.natives.rows() + foreign)

    def _foreign(self) -> list[Binding]:
        """The bindings that no module initialisation code makes: those of ctypes, cffi and Cython."""
        cython = cython_rows(self.index, self.natives.cython)
        return [*foreign_rows(self.cpp, self.python.foreign_calls()), *dict.fromkeys(cython)]

    def frames(self, name: str) -> list[Frame]:
        """Everything that a name, the end of a name or `path:line` may mean."""
        if place := _PLACE.fullmatch(name):
            return self._at(place[1], int(place[2]))
        found = self.python.entries(name) if "::" not in name else []
        if not found or "." not in name:
            found += self._native.entries(name)
        found = found or self._bound(name) or self.registries.named(name)
        whole = [frame for frame in found if split_name(frame.symbol.name) == split_name(name)]
        return self.cpp.nearness.preferred("", whole or found, lambda frame: frame.symbol.path)

    def _bound(self, name: str) -> list[Frame]:
        query = Query(name)
        entries = (each for each in self.natives.table.entries if each.row.python_name.endswith(query.last))
        return [self.natives.frame(each) for each in entries if query.matches(each.row.python_name)]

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
        return gathered(found)

    def unknown(self, name: str) -> InputError:
        """The error for a name that means nothing, with the nearest that do."""
        return InputError(f"no symbol named '{name}' in {self.index.snapshot.root}", self._suggestion(name))

    def definitions(self, path: str) -> Sequence[Frame]:
        return self._front_ends[self.index.snapshot.files[path].language].definitions(path)

    def _at(self, path: str, line: int) -> list[Frame]:
        ending, snapshot = "/" + path.replace("\\", "/").removeprefix("./"), self.index.snapshot
        self.index.reads.note(Input.NAMED, bare_name(ending))
        known = (*snapshot.files, *snapshot.others)
        paths = [ending[1:]] if ending[1:] in known else [each for each in known if each.endswith(ending)]
        paths = paths or [each for each in known if f"/{each}".lower().endswith(ending.lower())]
        return [frame for each in paths for frame in self._in_file(each, line)]

    def _in_file(self, path: str, line: int) -> list[Frame]:
        self.index.reads.note(Input.TEXT, path)  # the answer rests on line numbers even when it is empty
        file = self.index.snapshot.files.get(path)
        around = list(filter(None, [self._front_ends[file.language].at(path, line) if file else None]))
        if around and around[0].symbol.role == "python":
            return around
        bound = [
            each
            for each in self.natives.table.entries
            if (each.row.binding_path, each.row.binding_line) == (path, line)
        ]
        return [*map(self.natives.frame, bound)] or self.registries.at(path, line) or around

    def _suggestion(self, name: str) -> str:
        from rapidfuzz import fuzz, process

        if _PLACE.fullmatch(name):
            return "no audited file has a function at that line"
        best = self.python.names_like(name)[:3] if "::" not in name else []
        if not best or "." not in name:
            last = (split_name(name) or [""])[-1]
            short = sorted({key.rpartition(":")[2] for key in self.index.all_keys() if not key.startswith("#")})
            near = process.extract(last, short, scorer=fuzz.ratio, processor=str.lower, limit=4, score_cutoff=70)
            found = (frame for word, _, _ in near for frame in self._native.entries(word)[:200])
            names = sorted({*best, *(frame.symbol.name for frame in found)})
            ranked = process.extract(name, names, scorer=fuzz.partial_ratio, processor=str.lower, limit=3)
            best = [each for each, _, _ in ranked]
        if name in best:
            return "the name is imported, but what it stands for is not in the source: the build may generate it"
        return f"did you mean {' or '.join(best)}?" if best else ""
