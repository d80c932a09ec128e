"""Which files each file can see. A header is found by the end of its path; the build's folders settle a doubt."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, cached_property

from valhalla_audit.index.index import Index
from valhalla_audit.index.reads import ANY_CYTHON, Input
from valhalla_audit.link.builds.builds import Builds
from valhalla_audit.link.cython_units import Units
from valhalla_audit.link.nearness import Nearness
from valhalla_audit.source.selection import code_suffix, is_cython, written_from

_SYSTEM = """
    assert complex config ctype cuda cudnn dirent dlfcn elf endian errno error fcntl float glob io limits link locale
    malloc math memory mpi nccl omp poll process pthread python regex sched search semaphore signal stdarg stddef stdint
    stdio stdlib string strings syslog threads time types unistd version wait wchar windows zlib
"""
_SYSTEM_HEADERS = frozenset(_SYSTEM.split())


class Includes:
    """The include graph of the tree.

    The answers are kept outside the memo, so each method records what it read for the cache on every call.
    """

    def __init__(self, index: Index, nearness: Nearness, builds: Builds) -> None:
        self._index = index
        self.nearness = nearness
        self.builds = builds
        self._note_one = index.reads.note
        self._units = Units(index)
        self._cython = set(filter(is_cython, index.snapshot.files))
        self._ending_in: dict[str, list[str]] = {}
        self._direct: dict[str, list[str]] = {}
        self._bits: dict[str, int] = {}
        self._seen: dict[str, int] = {}

    def _note(self, path: str) -> None:
        self._note_one(Input.INCLUDES, ANY_CYTHON if path in self._cython else path)
        self.builds.folders()

    def sees(self, path: str, other: str) -> bool:
        """Whether `path` is `other`, or includes it, directly or not."""
        if path == other:
            return True
        self._note(path)
        seen = self._seen.get(path) or self._close(path)
        return other in self._bits and bool(seen & 1 << self._bits[other])

    def among(self, others: Sequence[str]) -> Callable[[str], list[str]]:
        """Gives a function that tells which of these a file sees. Most files see the same few."""
        bits = {other: 1 << self._bits.setdefault(other, len(self._bits)) for other in others}
        every = sum(bits.values())
        named = cache(lambda seen: [other for other, bit in bits.items() if seen & bit])

        def seen_by(path: str) -> list[str]:
            self._note(path)
            return named((self._seen.get(path) or self._close(path)) & every)

        return seen_by

    def closure(self, path: str) -> set[str]:
        """The file, and all that it includes, directly or not."""
        found = {path}
        fresh = found
        while fresh := {other for each in fresh for other in self.direct(each)} - found:
            found |= fresh
        return found

    def direct(self, path: str) -> list[str]:
        """The files of the tree that a file's own `#include` lines may mean."""
        self._note(path)
        if path not in self._direct:
            file = self._index.snapshot.files.get(path)
            names = self._index.includes(path) if file and file.is_compiled else []
            self._direct[path] = [found for name in names for found in self.find(path, name[1:], name[0] == "<")]
            if path in self._cython:
                self._direct[path] += self._index.reads.apart(lambda: self._beside(path))[0]
        return self._direct[path]

    def _beside(self, path: str) -> list[str]:
        """The files that a Cython file sees: the other parts of its own module, and those that it cimports."""
        units = self._units
        modules = [] if code_suffix(path) == ".pxd" else units.modules(path)
        own = [each for module in modules for each in units.parts(module)] or units.included(path)
        return [each for each in dict.fromkeys([*own, *units.cimported(path)]) if each != path]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path, file in self._index.snapshot.files.items():
            if file.language == "cpp":
                found[written_from(path).rpartition("/")[2].lower()].append(path)
        return found

    def find(self, origin: str, name: str, angled: bool) -> list[str]:
        """The files that one `#include` of `origin` may mean."""
        named = self._by_name.get(name.rpartition("/")[2].lower())
        if not named:
            return []
        folder = origin.rpartition("/")[0]
        beside = posixpath.join(folder, name)
        beside = posixpath.normpath(beside) if "./" in name else beside
        if not angled and (own := [path for path in named if written_from(path) == beside]):
            return own[:1]
        if name not in self._ending_in:
            ending = "/" + posixpath.normpath(name).rpartition("../")[2]
            exact = [path for path in named if f"/{written_from(path)}".endswith(ending)]
            # Windows and macOS ignore letter case. A bare `Python.h` is still not every `python.h`.
            loose = (path for path in named if "/" in name and f"/{path}".lower().endswith(ending.lower()))
            self._ending_in[name] = exact or list(loose)
        found = self._ending_in[name]
        if not found and not angled:
            found = [path for path in named if path.lower() == beside.lower()]
        if angled and "/" not in name:
            found = [path for path in found if self._may_be_searched(posixpath.dirname(path), name, origin)]
        nearest = self.nearness.nearest(origin, [path for path in found if path != origin], str)
        searched = (path for path in nearest if (path[: -len(name)].rstrip("/") or ".") in self.builds.folders())
        return (nearest[1:] and list(searched)) or nearest

    def _may_be_searched(self, folder: str, name: str, origin: str) -> bool:
        """Whether `#include <name>` may find a file in this folder.

        Any name may be in a usual include folder. Elsewhere the folder must be the build's or above the includer, and
        the name no system header's: `<string.h>` is not every file of that name.
        """
        if folder.rpartition("/")[2] in ("", "include", "inc", "src"):
            return True
        is_near = folder in self.builds.folders() or origin.startswith(f"{folder}/")
        return is_near and name.removesuffix(".h").lower() not in _SYSTEM_HEADERS

    def _close(self, start: str) -> int:
        """Fill in `_seen` for everything under `start`. Headers that include each other share one answer (Tarjan)."""
        order: dict[str, int] = {}
        stack: list[str] = []

        def visit(path: str) -> tuple[int, int]:
            low = order[path] = len(order)
            height = len(stack)
            stack.append(path)
            seen = 1 << self._bits.setdefault(path, len(self._bits))
            for other in self.direct(path):
                if other in self._seen:
                    seen |= self._seen[other]
                elif other in order:
                    low = min(low, order[other])
                else:
                    other_low, other_seen = visit(other)
                    low, seen = min(low, other_low), seen | other_seen
            if low == order[path]:
                self._seen.update(dict.fromkeys(stack[height:], seen))
                del stack[height:]
            return low, seen

        return self._index.reads.apart(lambda: visit(start)[1])[0]  # the input of `start` covers those below it
