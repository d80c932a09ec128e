"""What could hide a further API from an impact: a call that was not followed, and that may reach what is affected."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
from msgspec import Struct

from valhalla_audit.graph.arrays import NOWHERE, Ints, Mask, firsts, ints
from valhalla_audit.graph.calls import CallGraph
from valhalla_audit.graph.graph import Graph
from valhalla_audit.graph.shapes import StopFlag, checksum, last_name, stop_flags
from valhalla_audit.graph.stored import Vertex
from valhalla_audit.impact.mentions import TextMentions
from valhalla_audit.link.bridges.pybind import MODULE_MACROS
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.coverage import NOT_ANALYSED
from valhalla_audit.source.selection import is_cython

MAX_GAPS = 20  # that are listed
_MAX_FILES = 150  # read in search of a use of an affected function as a value
_WORD = re.compile(rb"\w+")
_NOT_CALLED = r"(?!\s*(?:<[^;{}()]*>\s*)?(?:\(|<<<|::))"
_MODULE_SET_UP = re.compile(rf"(?:\w+::)*(?:{'|'.join(MODULE_MACROS)}|BOOST_PYTHON_MODULE)\(")  # only `import` calls it
_IMPORT = re.compile(rb"\s*(?:import|from)\s|\s*[\w\s,]+\)?\s*$|\s*using\s")


class _Unread(Struct, array_like=True):
    """Lines that were not read; with no `first`, a whole file. `words` is an array of their words' checksums."""

    path: str
    first: int
    last: int
    words: bytes


class Gaps:
    """Finds the gaps in the tree that has `prefix`. `depths` says how far each frame is from a change, or `NOWHERE`."""

    def __init__(self, graph: Graph, calls: CallGraph, mentions: TextMentions, depths: Ints, prefix: str) -> None:
        self._graph = graph
        self._calls = calls
        self._index = mentions.index
        self._prefix = prefix
        self._mentions = mentions
        affected = np.flatnonzero(depths != NOWHERE)
        affected = affected[np.lexsort((calls.symbols[affected], depths[affected]))]
        self._affected = affected[firsts(calls.symbols[affected])]
        self._names = set(calls.nodes["name"][affected].tolist())
        # A gap matters only where an API that is not already listed may come to it.
        self._unlisted = calls.starts[depths[calls.starts] == NOWHERE]
        self._distance = calls.below(self._unlisted)
        cython = [checksum(self._prefix + path) for path in filter(is_cython, self._index.listed("python"))]
        self._in_cython = np.isin(calls.nodes["path"], cython)

    def find(self) -> list[Step]:
        found = list(islice(self._unread(), MAX_GAPS))
        if len(self._unlisted):
            found += islice(self._by_name(), MAX_GAPS - len(found))
            found += islice(self._by_value(), 0 if found else 1)
        return found

    def _stopped(self, chosen: Mask) -> Iterator[Vertex]:
        """The frames of some stops that an unlisted API reaches, the nearest first."""
        calls = self._calls
        chosen = chosen & calls.stops_flagged(StopFlag.HIDING) & (self._distance[calls.stopping] != NOWHERE)
        frames = calls.stopping[chosen]
        frames = frames[np.lexsort((calls.symbols[frames], self._distance[frames]))]
        return (self._graph.frame(calls, each) for each in frames[firsts(calls.symbols[frames])].tolist())

    def _by_name(self) -> Iterator[Step]:
        """The unfollowed calls that have an affected function's name, in its language. Cython's may mean either."""
        calls = self._calls
        is_native, named = calls.having("cpp", "kernel"), calls.nodes["name"][self._affected]
        native, scripted = named[is_native[self._affected]], named[~is_native[self._affected]]
        in_python = calls.having("python")[calls.stopping]
        is_alike = np.where(in_python, np.isin(calls.stops["name"], scripted), np.isin(calls.stops["name"], native))
        is_alike |= self._in_cython[calls.stopping] & np.isin(calls.stops["name"], named)
        by_language = {True: set(scripted.tolist()), False: set(native.tolist())}
        for frame in self._stopped(is_alike):
            symbol = frame.symbol
            wanted = self._names if is_cython(symbol.path) else by_language[symbol.role == "python"]
            for stop in frame.expand().stops:
                names = (last_name(each) for each in (stop.name, *(step.note for step in stop.candidates)))
                meant = next((name for name in names if checksum(name) in wanted), "")
                if meant and stop_flags(stop, symbol.role) & StopFlag.HIDING:
                    detail = f" ({stop.detail})" * bool(stop.detail)
                    yield Step(stop.path, stop.line, f"a call that was not followed may reach {meant}{detail}")
                    break

    def _by_value(self) -> Iterator[Step]:
        """A call through a value may reach any function that is somewhere used as one."""
        calls = self._calls
        for frame in calls.cut[self._distance[calls.cut] != NOWHERE].tolist():
            symbol = self._graph.frame(calls, frame).symbol
            if checksum(last_name(symbol.name)) in self._names:
                yield Step(symbol.path, symbol.line, f"{symbol.name} was not read for every caller")
        in_python, is_nameless = calls.having("python")[calls.stopping], calls.stops_flagged(StopFlag.NAMELESS)
        in_cython = self._in_cython[calls.stopping]
        callers = {
            kind: next(self._stopped(is_nameless & (in_cython | (in_python == kind))), None) for kind in (True, False)
        }
        budget = _MAX_FILES
        for symbol in (self._graph.frame(calls, frame).symbol for frame in self._affected.tolist()):
            is_python, name = symbol.role in ("python", "glue") or is_cython(symbol.path), last_name(symbol.name)
            if not (caller := callers[is_python]) or symbol.role == "registry" or _MODULE_SET_UP.match(symbol.name):
                continue
            files = self._index.snapshot.files
            paths = [path for path in self._index.mentioning(name) if (files[path].language != "cpp") == is_python]
            budget -= len(paths)
            if budget < 0 or not name.isidentifier():
                yield Step(
                    symbol.path, symbol.line, f"{symbol.name} may be called through a value in {caller.symbol.name}"
                )
            for path, line in (place for each in paths for place in self._as_value(each, name)):
                yield Step(path, line, f"{name} is used as a value here, and {caller.symbol.name} calls through one")

    def _as_value(self, path: str, name: str) -> Iterator[tuple[str, int]]:
        """The lines that use a function as a value. Not bindings and registrations, which are edges, nor imports."""
        calls, lines = self._calls, self._mentions.code(path).split(b"\n")
        is_join = calls.having("glue", "registry") & ~self._in_cython
        for line in self._mentions.lines(path, name, after=_NOT_CALLED + r"(?!\s*[.:=])"):
            if not _IMPORT.match(lines[line - 1]) and not is_join[calls.at(self._prefix + path, line, line)].any():
                yield self._prefix + path, line

    def _unread(self) -> Iterator[Step]:
        """Code that is not read, and that names something affected."""
        wanted = ints(self._names)
        places = self._index.remember("unread words", list[_Unread], self._unread_places)
        words = np.frombuffer(b"".join(each.words for each in places), np.uint32)
        owners = np.repeat(np.arange(len(places)), [len(each.words) // words.itemsize for each in places])
        for place in (places[at] for at in np.unique(owners[np.isin(words, wanted)]).tolist()):
            for number, line in enumerate(self._lines(place.path, place.first, place.last), place.first or 1):
                spelt = (word.decode() for word in _WORD.findall(line))
                if name := next((word for word in spelt if checksum(word) in self._names), ""):
                    yield Step(self._prefix + place.path, number, f"code that was not read names {name}")
                    break

    def _unread_places(self) -> list[_Unread]:
        snapshot = self._index.snapshot
        places = [(row.path, 0, 0) for row in snapshot.skipped if row.reason.endswith(NOT_ANALYSED)]
        places = [each for each in places if each[0] in snapshot.others]
        places += [(path, gap.line, gap.end_line) for path, gaps in self._index.all_gaps().items() for gap in gaps]
        found = []
        for place in sorted(places):
            words = sorted(set(_WORD.findall(b" ".join(self._lines(*place)))))
            found.append(_Unread(*place, np.array([checksum(word.decode()) for word in words], np.uint32).tobytes()))
        return found

    def _lines(self, path: str, first: int, last: int) -> list[bytes]:
        if not first:
            return self._index.snapshot.text(path).split(b"\n")
        return self._mentions.code(path).split(b"\n")[first - 1 : last]
