"""The names under which Python imports what Cython compiles."""

import posixpath

from valhalla_audit.index.index import Index
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.builds.builds import Builds
from valhalla_audit.link.python.layout import PackageLayout, import_names, stem_of
from valhalla_audit.source.selection import code_suffix, written_from


class Modules:
    def __init__(self, index: Index, builds: Builds) -> None:
        self._index = index
        self._builds = builds
        self._layout = PackageLayout(index)
        self.units = self._layout.units
        self.memo = self._layout.memo

    def all(self) -> list[str]:
        return list(filter(self.units.is_module, self._index.listed("python")))

    @memoised("fact", "")
    def name(self, path: str) -> str:
        """A module's dotted name: by the build, or else by its package, or else as the tree's Python imports it."""
        stem = stem_of(path)
        own, last = self._layout.name(stem), posixpath.basename(stem)
        sources = dict.fromkeys([path, written_from(path), *(stem + suffix for suffix in (".c", ".cpp"))])
        targets = [target for each in sources for target in self._builds.of(each) if target.module]
        stated = [each.module for each in targets if each.module.rpartition(".")[2] == last]
        stated = stated or [
            each.module for each in targets if [s for s in each.sources if code_suffix(s) == ".pyx"] == [path]
        ]
        is_placed = self._layout.is_package(posixpath.dirname(stem))
        if stated and not f".{own}".endswith(f".{stated[0]}"):
            return stated[0]
        return own if is_placed else next(iter([*stated, *import_names(self._index, last)]), own)

    @memoised("fact", "")
    def source(self, dotted: str) -> str:
        """The file of a module; empty when Cython compiles none of this name."""
        stated = [each for target in self._builds.of_module(dotted) for each in target.sources if each.endswith(".pyx")]
        names = [f"{dotted.rpartition('.')[2]}.pyx", *map(posixpath.basename, stated)]
        found = (path for name in names for path in self.units.named(name))
        return next((path for path in found if self.units.is_module(path) and self.name(path) == dotted), "")
