"""Finds the file or folder that a document means. A path must be whole, or lack only a start that is evident."""

import fnmatch
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from rapidfuzz import fuzz, process

from valhalla_audit.cite.citations import File, Ruling
from valhalla_audit.cite.shapes import is_stand_in
from valhalla_audit.cite.usage import Usage
from valhalla_audit.index.index import Index
from valhalla_audit.source.selection import LANGUAGES, LEFT_OUT, folders_above, suffix_of

_OUTSIDE = re.compile(r"[~${}<>]|^/|^\w:")
_MAIN_SHARE = 0.25  # of the files of code
_SUGGESTED = 80
_NAMESAKES = 3  # with more, a file's name says too little to follow it to another folder


class CitedPaths:
    def __init__(self, index: Index, usage: Usage) -> None:
        self._index = index
        self._usage = usage
        self._tree = tree = index.snapshot.tree
        self._prefix = tree.repository.prefix if tree.repository else ""
        self._folders = {folder for path in tree.paths for folder in folders_above(path)}
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path in dict.fromkeys((*index.snapshot.files, *tree.paths, *sorted(self._folders))):
            self._by_name[posixpath.basename(path)].append(path)
        sizes = Counter(folder for path in index.snapshot.files for folder in folders_above(path))
        self._main_folders = {folder for folder in sizes if sizes[folder] >= _MAIN_SHARE * len(index.snapshot.files)}
        roots = {posixpath.dirname(path) for path in self._by_name["__init__.py"] if path in index.snapshot.files}
        self._package_roots = {root for root in roots if posixpath.dirname(root) not in roots}
        self.packages = frozenset(map(posixpath.basename, self._package_roots))

    def bases(self, in_view: Iterable[str]) -> set[str]:
        """The folders from which a document's paths may start: the main ones, and those above what it cites."""
        whole = (path for each in in_view if self._exists(path := posixpath.normpath(each)))
        return self._main_folders.union(folder for path in whole for folder in folders_above(f"{path}/"))

    def find(self, file: File, home: str | None, bases: set[str]) -> list[str]:
        """The paths that a citation names as written. `home` is the document's folder, if that is in the tree."""
        path = posixpath.normpath(file.path)
        beside = posixpath.normpath(posixpath.join(home or "", path))
        starts = [path, beside, path.lstrip("/"), path.removeprefix(self._prefix)]
        starts.append(path.removeprefix(f"{self._tree.root.as_posix()}/"))
        if file.linked and home is not None and not path.startswith("/"):
            starts = [beside]
        exact = [each for each in dict.fromkeys(starts) if self._exists(each)]
        if "*" in path or "..." in path:
            pattern = re.compile(f"(?:.*/)?{fnmatch.translate(path.replace('...', '*'))}")
            return list(filter(pattern.match, self._by_name.get(posixpath.basename(path)) or self._tree.paths))
        if file.linked or (exact and "/" in path):
            return exact
        shortened = [each for each in self._ending_in(path) if self._may_be_short(each, path, bases)]
        return list(dict.fromkeys(exact + sorted(shortened, key=lambda each: posixpath.dirname(each) not in bases)))

    def elsewhere(self, file: File, home: str | None) -> list[str]:
        """Where a missing file may have moved: the paths that end as it does, or else its few namesakes."""
        path = posixpath.normpath(file.path)
        namesakes = self._by_name.get(posixpath.basename(path), [])
        followed = suffix_of(path) and len(namesakes) <= _NAMESAKES
        found = self._ending_in(path) or (namesakes if followed else [])
        kept = (each for each in found if self._could_have_become(path, each))
        return sorted(
            kept, key=lambda each: (-fuzz.ratio(path, each), -len(posixpath.commonprefix([home or "", each])))
        )

    def _could_have_become(self, path: str, other: str) -> bool:
        """Whether a missing file may have moved to `other`.

        A test's fixture of the same name does not count, nor a twin in a parallel folder: `cpu/op/a.h`, `gpu/op/a.h`.
        """
        old, new = path.split("/"), other.split("/")
        same_folder = old[-2:] == new[-2:]
        if LEFT_OUT.intersection(new).difference(old):
            return same_folder and suffix_of(path) in LANGUAGES
        return not (same_folder and old != new and len(old) == len(new) and posixpath.dirname(path) in self._folders)

    def is_rooted(self, file: File) -> bool:
        """Whether a cited path starts as a whole path of this tree would."""
        first, slash, _ = posixpath.normpath(file.path).partition("/")
        return file.linked or bool(slash and first in self._folders)

    def missing(self, file: File) -> Ruling | None:
        """Rule on a path that is neither where it is cited nor elsewhere; None if it seems to be no path at all."""
        path = posixpath.normpath(file.path)
        name, suffix, rooted = posixpath.basename(path), suffix_of(path), self.is_rooted(file)
        if not suffix and not rooted:
            return None
        namesakes = self._by_name.get(name, [])
        named = suffix and not file.linked and (path if namesakes else name)
        if named and (place := self._usage.spelled(named) or self._usage.spelled_elsewhere(named)):
            return Ruling("unknown", "no such file, but named here: it may be generated", place.path, place.line)
        is_code = suffix in LANGUAGES
        if not (file.line or ((rooted and is_code) if file.setting == "block" else (rooted or is_code))):
            return Ruling("unknown", "not in the source, and may not be meant to be")
        nearest = self._nearest(path, namesakes)
        return Ruling("absent", "no such file" if suffix else "no such folder", nearest, 0, nearest)

    def doubt(self, file: File, home: str | None) -> str:
        """Why the tree cannot tell whether a path that it lacks is wrong; empty when it can."""
        path = posixpath.normpath(file.path)
        if file.linked and (home is None or posixpath.normpath(posixpath.join(home, path)).startswith("..")):
            return "a link that leads outside the source"
        if _OUTSIDE.search(path) or (path.startswith("..") and not file.linked):
            return "outside the source"
        if "*" in path or "..." in path or is_stand_in(path):
            return "looks like an example"
        gap = next((gap for gap in self._tree.gaps if f"{path}/".startswith(gap.rstrip("/") + "/")), None)
        return f"{gap} was not read: {self._tree.gaps[gap]}" if gap else ""

    def _exists(self, path: str) -> bool:
        return path in self._tree or path in self._folders

    def _ending_in(self, path: str) -> list[str]:
        return [each for each in self._by_name.get(posixpath.basename(path), ()) if each.endswith(f"/{path}")]

    def _may_be_short(self, whole: str, path: str, bases: set[str]) -> bool:
        """Whether `path` may be short for `whole`.

        It may if it is a bare name, starts at one of `bases` or at a Python package, or is how the code includes it.
        """
        start = whole.removesuffix(f"/{path}")
        if "/" not in path or start in bases or f"{start}/{path.partition('/')[0]}" in self._package_roots:
            return True
        included = (f'"{path}"', f"<{path}>") if suffix_of(path) in LANGUAGES else ()
        return any(map(self._usage.spelled, included))

    def _nearest(self, path: str, namesakes: list[str]) -> str:
        if not namesakes:
            names = process.extract(
                posixpath.basename(path), list(self._by_name), scorer=fuzz.ratio, score_cutoff=_SUGGESTED
            )
            namesakes = [each for name, *_ in names for each in self._by_name[name]]
        depth = path.count("/") + 1
        return max(namesakes, key=lambda each: fuzz.ratio(path, "/".join(each.split("/")[-depth:])), default="")
