"""Registrations as places to start from, and as the callers of what they register."""

from collections import defaultdict
from collections.abc import Iterator

from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp import entries as cpp_entries
from valhalla_audit.link.frames import Frame
from valhalla_audit.link.registries.mapping import operator_mapping
from valhalla_audit.link.registries.registries import RUNNING, Registered, Registries
from valhalla_audit.model.anchors import Place
from valhalla_audit.model.chain import Symbol
from valhalla_audit.model.operators import Registration


class Reverse:
    def __init__(self, registries: Registries) -> None:
        self._registries = registries
        self.memo = registries.memo

    def named(self, key: str) -> list[Frame]:
        """The registrations of a key that is spelled in full, such as `blas::gemm`."""
        return list(self._registries.running(key))

    def at(self, path: str, line: int) -> list[Frame]:
        return [each for each in self._by_path().get(path, ()) if each.symbol.line <= line <= each.symbol.end_line]

    def callers(self, symbol: Symbol) -> Iterator[Frame]:
        """Frames that may have a hop to the symbol, besides those whose C++ text has its very name."""
        registries = self._registries
        for row in self._rows().get(Place(symbol.path, symbol.line), ()):
            yield from self.at(row.path, row.line)
        if symbol.role != "registry":
            return
        name = symbol.name.rpartition("::")[2]
        for matcher in registries.schemas:
            if matcher.named(name):
                yield from (registries.frame(entry, entry.key) for entry in matcher.delegating_to(name))
                for suffix in (*matcher.schema.suffixes, *matcher.schema.out_suffixes):
                    yield from cpp_entries.callers(registries.cpp, Symbol(name + suffix, "registry", "", 0, 0))

    @memoised("fact", {})
    def _by_path(self) -> dict[str, list[Registered]]:
        frames = defaultdict(list)
        for frame in self._registries.everything():
            if frame.purpose in RUNNING or frame.purpose == "gradient":
                frames[frame.symbol.path].append(frame)
        return frames

    @memoised("fact", {})
    def _rows(self) -> dict[Place, list[Registration]]:
        rows = defaultdict(list)
        for row in operator_mapping(self._registries) if self._registries.tables else ():
            rows[Place(row.kernel_path, row.kernel_line)].append(row)
        return rows
