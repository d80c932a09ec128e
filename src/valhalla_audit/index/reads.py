"""The inputs that an answer can rest on, and the recording of which it read.

An input is one question to the source, kept as a checksum. Two questions with one checksum only cause needless work.
`changes.py` says which inputs an edit changes; the two must agree on what each `Input` covers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from typing import TypeVar, TypeVarTuple
from zlib import crc32

from msgspec import Struct

from valhalla_audit.source.selection import written_from

ANY_CYTHON = "*"  # in place of the path of a Cython file, as the subject of `Input.INCLUDES`

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class Input(StrEnum):
    """Each is asked about one subject, which the comment names."""

    TEXT = "t"  # a path: every byte of the file
    DECLARATIONS = "f"  # a path: all that a C++ file declares, but not its bodies or its line numbers
    INCLUDES = "i"  # a path: which files it includes, at any remove
    INCLUDERS = "r"  # a file's name, in lower case: the `#include`s that end in it, and where they stand
    DECLARED = "d"  # a key: the C++ declarations that have it, in any file
    SHARED = "h"  # a key: the same, in the files that others can include
    OFFERED = "k"  # a key: which files offer it
    KEYS = "p"  # a prefix: which keys have it
    MENTIONED = "w"  # a word: which files have it; with no word, all words
    NAMED = "n"  # a name, as `bare_name` gives it: which files and folders have it
    FOLDER = "o"  # a folder: which Python modules and packages are directly in it
    LISTED = "l"  # a kind of file: which there are
    TABLE = "v"  # a part of a stored table
    EVERYTHING = "e"  # no subject: the whole tree
    UNWATCHED = "u"  # no subject: a file whose changes would go unnoticed, so that the answer cannot be stored

    def of(self, subject: str = "") -> int:
        return crc32((self + subject).encode(errors="replace")) >> 1


class Read(Struct, eq=False):
    """Some inputs that were read together."""

    inputs: tuple[int, ...] = ()


class Deferred:
    """The inputs of a stored value, which are loaded only if what used it is to be stored as well."""

    def __init__(self, load: Callable[[], Sequence[int] | None]) -> None:
        self._load = load

    @property
    def inputs(self) -> Sequence[int]:
        loaded = self._load()
        return [Input.UNWATCHED.of()] if loaded is None else loaded


class Accrued:
    """What an object that works its answers out lazily has read so far. Each use of the object rests on all of it.

    Such an object adds this to `Recorder.current` on every use, and does its work through `during`.
    """

    __slots__ = ("inputs", "reads")

    def __init__(self) -> None:
        self.reads: set[Read | Deferred | Accrued] = set()
        self.inputs: set[int] = set()

    def during(self, recorder: Recorder, work: Callable[[*Ts], T], *arguments: *Ts) -> T:
        outer, recorder.current = recorder.current, self.reads
        try:
            return work(*arguments)
        finally:
            recorder.current = outer


class Recorder:
    """`current` gathers what the answer that is being worked out reads."""

    def __init__(self) -> None:
        self.current: set[Read | Deferred | Accrued] = set()
        self._known: dict[Input, dict[str, Read]] = {kind: {} for kind in Input}

    def note(self, kind: Input, subject: str = "") -> None:
        read = self._known[kind].get(subject)
        if read is None:
            read = self._known[kind][subject] = Read((kind.of(subject),))
        self.current.add(read)

    def apart(self, work: Callable[[], T]) -> tuple[T, set[int]]:
        """An answer with its inputs, which are not passed on to the asker."""
        outer, self.current = self.current, set()
        try:
            return work(), inputs_of(self.current)
        finally:
            self.current = outer


def inputs_of(reads: Iterable[Read | Deferred | Accrued]) -> set[int]:
    found: set[int] = set()
    pending: list[Accrued] = []
    for read in reads:
        if type(read) is Accrued:
            pending.append(read)
        else:
            found.update(read.inputs)
    if not pending:
        return found
    seen = set(pending)
    for accrued in pending:
        others = [each for each in accrued.reads if type(each) is Accrued]
        if len(others) < len(accrued.reads):
            accrued.inputs.update(*[each.inputs for each in accrued.reads if type(each) is not Accrued])
            accrued.reads.intersection_update(others)
        found |= accrued.inputs
        pending += [each for each in others if each not in seen]
        seen.update(others)
    return found


def bare_name(path: str) -> str:
    """The last part of a path, in lower case and without its suffix."""
    name = written_from(path).rpartition("/")[2].lower()
    return name.rpartition(".")[0] if "." in name else name
