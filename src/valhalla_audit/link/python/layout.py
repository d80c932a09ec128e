"""Which file an import names, and which dotted name a file has."""

from __future__ import annotations

import posixpath
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.walk import statements
from valhalla_audit.index.index import Index
from valhalla_audit.index.memo import memoised
from valhalla_audit.index.reads import Input, bare_name
from valhalla_audit.link.cython_units import Units
from valhalla_audit.source.selection import code_suffix, is_cython, path_matcher, written_from

_INIT = "__init__"
_MODULES = (".pyx", ".py", ".pxd")  # of the files with one stem, the first in this order is the module
_SOURCE_FOLDERS = frozenset({"src", "python", "lib"})


class PackageLayout:
    """The tree's Python modules and packages, inferred from its folders and imports since there is no `sys.path`.

    A module is known by its stem: its path without `.py` or `/__init__.py`. The source folder's stem is empty.
    """

    def __init__(self, index: Index, secondary: Sequence[str] = ()) -> None:
        self._index = index
        self._secondary = path_matcher(secondary)
        self.memo = index.memo()
        self.units = Units(index)
        self._modules: dict[str, list[str]] = {}
        self._stubs: dict[str, str] = {}
        self._folders: set[str] = set()
        for path, file in index.snapshot.files.items():
            if file.language == "stub":
                self._stubs[stem_of(path)] = path
            elif file.language == "python" and code_suffix(path) in _MODULES:
                self._modules.setdefault(stem_of(path), []).append(path)
            if file.language != "cpp":
                self._folders.update(_ancestors(path))

    def is_secondary(self, path: str) -> bool:
        return self._secondary is not None and self._secondary(path)

    def is_package(self, stem: str) -> bool:
        return self.is_folder(stem) and bare_name(self.path(stem)) == _INIT

    def is_folder(self, stem: str) -> bool:
        """Whether the stem is a folder that holds any Python."""
        self._note(stem)
        return stem in self._folders

    def path(self, stem: str) -> str:
        """The file of a module; empty when there is none."""
        self._note(stem)
        paths = self._modules.get(stem, [""])
        if len(paths) == 1 and not is_cython(paths[0]):
            return paths[0]
        paths = [path for path in paths if not is_cython(path) or not self.units.includers(path)]
        return min(reversed(paths), key=lambda path: _MODULES.index(code_suffix(path)), default="")

    def is_importable(self, stem: str) -> bool:
        """False for a module that only Cython's `cimport` can name."""
        return code_suffix(self.path(stem)) != ".pxd"

    def stems(self) -> list[str]:
        """The stems of all modules."""
        paths = self._index.listed("python")
        modules = (path for path in paths if not is_cython(path) or self.units.is_module(path))
        return list(dict.fromkeys(map(stem_of, modules)))

    def stubs(self, name: str) -> list[str]:
        """The stems of the stubs with this last name."""
        self._note(name)
        return [stem for stem in self._stubs if posixpath.basename(stem) == name]

    def _note(self, stem: str) -> None:
        self._index.reads.note(Input.NAMED, bare_name(f"{stem}.py"))

    def exists(self, stem: str) -> bool:
        return bool(self.path(stem)) or self.is_folder(stem)

    @memoised("fact", "")
    def name(self, stem: str) -> str:
        """The dotted name: from the outermost package round it, or else from the nearest folder of sources."""
        parts = stem.split("/") if stem else []
        for at in range(len(parts)):
            if parts[at] in _SOURCE_FOLDERS and (installed := self._installed_as("/".join(parts[: at + 1]))):
                return ".".join([installed, *parts[at + 1 :]])
        start = len(parts) - 1 if parts and self.is_package(stem) else None
        for at in reversed(range(len(parts) - 1)):
            if self.is_package("/".join(parts[: at + 1])):
                start = at
            elif parts[at] in _SOURCE_FOLDERS or not parts[at].isidentifier():
                return ".".join(parts[at + 1 if start is None else start :])
        if self.prefix:
            return ".".join([self.prefix, *parts])
        return ".".join(parts[start or 0 :]) or _INIT

    def top_level(self, name: str, importer: str = "") -> str | None:
        """The stem that `import name` finds from a file; without one, from anywhere."""
        beside = set(_ancestors(importer))

        def rank(stem: str) -> tuple[bool, bool, bool, int, int, str]:
            path = self.path(stem) or stem + "/"
            near = len(posixpath.commonpath([stem, importer]))
            foreign = posixpath.dirname(stem) not in beside
            return not self.path(stem), foreign, foreign and self.is_secondary(path), -near, stem.count("/"), stem

        def visible(stem: str) -> bool:
            folder = posixpath.dirname(stem)
            if name in sys.stdlib_module_names:
                return bool(self.path(stem) and importer) and folder == posixpath.dirname(importer)
            return folder in beside or self.is_package(stem) or posixpath.basename(folder) in ("", *_SOURCE_FOLDERS)

        found = min(filter(visible, self._roots(name)), key=rank, default=None)
        if found is None or not self.path(found):
            renamed = (stem for folder in sorted(_SOURCE_FOLDERS) for stem in self._roots(folder))
            return next((stem for stem in renamed if self._installed_as(stem) == name), found)
        return found

    @memoised("fact", "")
    def _installed_as(self, stem: str) -> str:
        """The name by which a package in a folder such as `src` imports its own modules, if it is another."""
        if not self.is_package(stem) or self.is_package(posixpath.dirname(stem)):
            return ""
        paths = [self.path(stem), *(self.path(f"{stem}/{name}") for name in self.inside(stem))]
        imported = ((each.module.split("."), each.name) for each in _imports(self._index, paths) if not each.level)
        names = ((parts[0], [*parts, name][1]) for parts, name in imported if parts[0] not in sys.stdlib_module_names)
        votes = Counter(first for first, second in names if second and self.path(f"{stem}/{second}"))
        best = max(sorted(votes), key=votes.__getitem__, default="")
        is_taken = best == posixpath.basename(stem) or any(map(self.path, self._roots(best)))
        return best if votes[best] > 1 and not is_taken else ""

    @memoised("fact", [])
    def packages(self) -> list[str]:
        """The stems of the outermost modules and packages, in path order."""
        names = ((stem, self.name(stem)) for stem in self.stems())
        return [stem for stem, name in names if "." not in name or name == self.prefix]

    def inside(self, stem: str) -> list[str]:
        """The names of the modules and packages in a folder."""
        self._index.reads.note(Input.FOLDER, stem)
        return [name for name in self._contents.get(stem, []) if self.is_importable(posixpath.join(stem, name))]

    def declaring(self, dotted: str) -> str:
        """The stub that declares a module, by the end of its name; empty when there is none."""
        stubs = ((self._stubs[stem], self.name(stem)) for stem in self.stubs(dotted.rpartition(".")[2]))
        return next(
            (path for path, name in stubs if f".{name}".endswith(f".{dotted}") or dotted.endswith(f".{name}")), ""
        )

    def stub(self, dotted: str) -> str | None:
        """The path of the stub with exactly this dotted name."""
        stems = [stem for name in ("", dotted.rpartition(".")[2]) for stem in self.stubs(name)]
        return next((self._stubs[stem] for stem in reversed(stems) if self.name(stem) == dotted), None)

    @property
    def prefix(self) -> str:
        """The dotted name of the source folder, where that is a package which its own absolute imports name."""
        return self._prefix() if self.is_package("") else ""

    @memoised("fact", "")
    def _prefix(self) -> str:
        """Infer `prefix` by a vote among the shallowest files that import the package by any name."""
        paths = sorted(self._index.listed("python"), key=_depth)
        for _, level in groupby(paths, _depth):
            votes: Counter[str] = Counter()
            for statement in _imports(self._index, level):
                parts = [part for part in (*statement.module.split("."), statement.name) if part not in ("", "*")]
                is_absolute = not statement.level and parts[0] not in sys.stdlib_module_names
                if is_absolute and (at := next((at for at in range(1, len(parts)) if self.exists(parts[at])), 0)):
                    votes[".".join(parts[:at])] += 1
            if votes:
                return max(sorted(votes), key=votes.__getitem__)
        return ""

    def _roots(self, name: str) -> list[str]:
        """The modules and folders of this name that are not part of a package."""
        self._note(name)
        placed = ((stem, posixpath.dirname(stem)) for stem in self._by_name.get(name, ()))
        return [stem for stem, folder in placed if not self.is_package(folder) or not (folder or self.prefix)]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for stem in sorted({*self._modules, *self._folders} - {""}):
            found.setdefault(posixpath.basename(stem), []).append(stem)
        return found

    @cached_property
    def _contents(self) -> dict[str, list[str]]:
        contents: dict[str, list[str]] = {}
        for folder, name in map(posixpath.split, filter(None, self._modules)):
            contents.setdefault(folder, []).append(name)
        return contents


def stem_of(path: str) -> str:
    stem = posixpath.splitext(written_from(path))[0]
    return posixpath.dirname(stem) if posixpath.basename(stem) == _INIT else stem


def relative_stem(importer: str, level: int) -> str | None:
    """The folder that the dots of a relative import name; None when that lies above the source."""
    parts = importer.split("/")
    return "/".join(parts[:-level]) if level <= len(parts) else None


def import_names(index: Index, extension: str) -> list[str]:
    """The dotted names under which the tree's Python imports an extension module of this last name, best first."""
    layout = PackageLayout(index)
    files = index.snapshot.files

    def is_python(name: str) -> bool:
        first, *rest = name.split(".")
        root = layout.top_level(first)
        return root is not None and layout.path(posixpath.join(root, *rest)).endswith(".py")

    votes: Counter[str] = Counter()
    for stem in layout.stubs(extension):
        if not layout.path(stem):
            votes[layout.name(stem)] += 1
    importers = [path for path in index.mentioning(extension) if files[path].language != "cpp"]
    for path in importers:
        for statement in _imports(index, [path]):
            base = relative_stem(path, statement.level) if statement.level else None
            package = layout.name(base).split(".") if base is not None and (base or layout.prefix) else []
            parts = [*package, *filter(None, statement.module.split(".")), statement.name]
            names = [".".join(parts[: at + 1]) for at, part in enumerate(parts) if part == extension]
            votes.update([name for name in names if not is_python(name)][:1] or names[:1])

    return sorted(votes, key=lambda name: (is_python(name), -votes[name], name))


def _imports(index: Index, paths: Iterable[str]) -> Iterator[py.Import]:
    for path in paths:
        yield from (each for each in statements(index.python(path).body) if isinstance(each, py.Import))


def _depth(path: str) -> int:
    return path.count("/")


def _ancestors(path: str) -> Iterator[str]:
    while path:
        path = path.rpartition("/")[0]
        yield path
