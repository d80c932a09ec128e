"""Which files Cython compiles together: a module, its `.pxd` file, and all that they include."""

import posixpath
from functools import cached_property

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.extract import INCLUDES
from valhalla_audit.facts.python.walk import statements
from valhalla_audit.index.index import Index
from valhalla_audit.index.memo import memoised
from valhalla_audit.index.reads import Input, bare_name
from valhalla_audit.link.nearness import shared_folders
from valhalla_audit.source.selection import code_suffix, is_cython, written_from


class Units:
    """Answers which files make up a Cython module, and which modules a file belongs to."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self.memo = index.memo()

    @memoised("fact", [])
    def parts(self, path: str) -> list[str]:
        """The module's files, itself first and the declarations of its `.pxd` file last."""
        found = self.with_included(path)
        if declarations := self.beside(path, ".pxd"):
            found = list(dict.fromkeys([*found, *self.with_included(declarations)]))
        return found

    @memoised("fact", [])
    def with_included(self, path: str) -> list[str]:
        found = [path]
        for each in found:
            found += [other for other in self.included(each) if other not in found]
        return found

    @memoised("fact", [])
    def included(self, path: str) -> list[str]:
        names = self._index.python(path).includes if is_cython(path) else []
        return list(dict.fromkeys(each for name in names for each in self.find(name, path)))

    @memoised("fact", [])
    def includers(self, path: str) -> list[str]:
        naming = self._index.defining(INCLUDES + posixpath.basename(written_from(path)))
        return [each for each in naming if each != path and path in self.included(each)]

    @memoised("fact", [])
    def modules(self, path: str) -> list[str]:
        """The modules that a file is a part of; the file itself if it is a part of none."""
        found, seen = [], [path]
        for each in seen:
            implemented = self.beside(each, ".pyx") or self.beside(each, ".py") if code_suffix(each) == ".pxd" else ""
            above = self.includers(each) or list(filter(None, [implemented]))
            seen += [other for other in above if other not in seen]
            found += [] if above else [each]
        return found or [path]

    def is_module(self, path: str) -> bool:
        return code_suffix(path) == ".pyx" and not self.includers(path)

    def beside(self, path: str, suffix: str) -> str:
        """The file of the same name and folder with another suffix; empty when there is none."""
        wanted = posixpath.splitext(written_from(path))[0] + suffix
        if suffix == ".py":
            return wanted if self._index.has_file(wanted) and wanted in self._index.snapshot.files else ""
        return next((each for each in self.named(posixpath.basename(wanted)) if written_from(each) == wanted), "")

    def named(self, name: str) -> list[str]:
        """The Cython files of a name, and the templates of such files. A template that was written out comes second."""
        self._index.reads.note(Input.NAMED, bare_name(name))
        return self._by_name.get(name, [])

    def find(self, name: str, origin: str) -> list[str]:
        """The file that an `include` means: the one beside it, or else the nearest whose path ends so."""
        name, named = name.replace("\\", "/"), self.named(name.replace("\\", "/").rpartition("/")[2])
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(origin), name))
        ending = "/" + posixpath.normpath(name).rpartition("../")[2]
        found = [each for each in named if written_from(each) == beside]
        found = found or [each for each in named if f"/{written_from(each)}".endswith(ending)]
        return sorted(found, key=lambda each: -shared_folders(origin, each))[:1]

    def cimported(self, path: str) -> list[str]:
        """The `.pxd` files that a file's `cimport`s name."""
        found = []
        for each in statements(self._index.python(path).body):
            if isinstance(each, py.Import) and each.is_static:
                start = "../" * (each.level - 1) + each.module.replace(".", "/")
                for stem in (start, posixpath.join(start, each.name)) if each.name else (start,):
                    found += self.find(f"{stem}.pxd", path) or self.find(posixpath.join(stem, "__init__.pxd"), path)
        return list(dict.fromkeys(found))

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in filter(is_cython, self._index.snapshot.files):
            found.setdefault(posixpath.basename(written_from(path)), []).append(path)
        return found
