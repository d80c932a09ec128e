"""Summarise frames, and the frames in context that they lead to. This is the work that is shared among processes."""

from __future__ import annotations

import mmap
import os
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Struct

from valhalla_audit.graph.shapes import Shape, Shaping
from valhalla_audit.graph.stored import callee_of, unit_of
from valhalla_audit.graph.summaries import Summary, expanded, note_lines, pack, summarise
from valhalla_audit.index.derived import Unit
from valhalla_audit.index.reads import Input
from valhalla_audit.link.exports import exported, registered
from valhalla_audit.link.frames import Expansion, Frame, Identity
from valhalla_audit.link.linker import Linker

MAX_CONTEXTS = 64  # of one symbol and subject, from which further contexts are followed
_CLAIM_SLOTS = 2**22
_MAX_IDENTITIES = 30_000  # each keeps its frame alive


class Task(Struct, frozen=True):
    """Some frames of a source, each by the numbers that lead from a root to it. With no routes, all of its roots.

    A source is `file PATH`, `api KEY`, `bindings`, `registrations PATH` or `export NAME`.
    """

    source: str
    routes: tuple[tuple[int, ...], ...] = ()


class Done(Struct):
    """`roots` has the numbers of each source that was asked for whole."""

    roots: dict[str, Unit]
    pieces: list[tuple[str, Shape, Unit]]


class _Piece:
    def __init__(self) -> None:
        self.summaries: dict[int, Summary] = {}
        self.shaping = Shaping()
        self.inputs: set[int] = set()


class Expanding:
    """One round. `is_stored` tells the frames that need no work, and `whole` says that every definition is a root."""

    def __init__(self, linker: Linker, is_stored: Callable[[int], bool], whole: bool) -> None:
        self._linker = linker
        self._index = linker.index
        self._is_stored = is_stored
        self._whole = whole
        self._done: set[int] = set()
        self._contexts: Counter[tuple[str, str, str]] = Counter()
        self._identities: dict[Frame, tuple[int, Identity]] = {}
        # Workers share this, so as not to repeat each other. A claim that is lost only costs time.
        self._claims = memoryview(mmap.mmap(-1, 8 * _CLAIM_SLOTS)).cast("q")
        self._parent = os.getpid()

    def run(self, tasks: Sequence[Task]) -> Done:
        pieces: dict[str, _Piece] = defaultdict(_Piece)
        roots = {}
        for task in tasks:
            frames, inputs = self._index.reads.apart(partial(self._roots, task.source))
            if task.routes:
                self._descend([self._follow(frames, route) for route in task.routes], pieces)
            else:
                roots[task.source] = self._index.derived.unit(array("q", frames).tobytes(), inputs)
                self._descend(list(frames.values()), pieces)
        unit = self._index.derived.unit
        return Done(roots, [(name, p.shaping.shape(), unit(pack(p.summaries), p.inputs)) for name, p in pieces.items()])

    def _roots(self, source: str) -> dict[int, Frame]:
        linker, (kind, _, name) = self._linker, source.partition(" ")
        frames: Sequence[Frame]
        if kind == "file":
            frames = linker.definitions(name)
        elif kind == "api":
            frames = [frame for _, frame in linker.python.public.offer(name).callables]
        elif kind == "export":
            frames = [*exported(linker, name), *registered(linker, name)]
        elif kind == "bindings":
            frames = linker.natives.frames()
        else:
            frames = linker.registries.in_file(name)
        for path in (path for frame in frames for path in self._identify(frame)[1].cites):
            self._index.reads.note(Input.TEXT, path)
        return {self._identify(frame)[0]: frame for frame in frames}

    def _follow(self, roots: dict[int, Frame], route: tuple[int, ...]) -> Frame:
        frame = roots[route[0]]
        for number in route[1:]:
            frame = callee_of(frame, number)
        return frame

    def _descend(self, frames: list[Frame], pieces: dict[str, _Piece]) -> None:
        pending = frames[::-1]
        while pending:
            frame = pending.pop()
            number, identity = self._identify(frame)
            if not self._claim(number):
                continue
            piece = pieces[unit_of(number)]
            expansion, inputs = self._index.reads.apart(partial(self._expand, frame))
            piece.inputs |= inputs
            piece.summaries[number] = summarise(frame, expansion, lambda each: self._identify(each)[0])
            piece.shaping.add(frame, expansion, self._identify)
            group = frame.symbol.path, frame.symbol.name, identity.subject
            self._contexts[group] += 1
            for callee in (*(edge.target for edge in expansion.edges), *expansion.gradients):
                is_definition = self._identify(callee)[1].is_definition
                if not self._whole if is_definition else self._contexts[group] <= MAX_CONTEXTS:
                    pending.append(callee)
            if self._index.make_room() or len(self._identities) > _MAX_IDENTITIES:
                self._identities.clear()

    def _expand(self, frame: Frame) -> Expansion:
        expansion = expanded(frame)
        callees = [self._identify(edge.target)[1] for edge in expansion.edges]
        note_lines(self._index.reads, self._identify(frame)[1], expansion, callees)
        return expansion

    def _identify(self, frame: Frame) -> tuple[int, Identity]:
        found = self._identities.get(frame)
        if found is None:
            identity = frame.identity()
            found = self._identities[frame] = identity.number, identity
        return found

    def _claim(self, number: int) -> bool:
        """This process takes over the jobs of a worker that failed, and so heeds no claim but its own."""
        slot = number % _CLAIM_SLOTS
        if number in self._done or (self._claims[slot] == number and os.getpid() != self._parent):
            return False
        self._done.add(number)
        self._claims[slot] = number
        return not self._is_stored(number)
