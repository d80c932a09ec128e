"""The code that a running process has loaded, and where."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from valhalla_audit.locate.binary import Binary, CodePlace
from valhalla_audit.model.errors import InputError
from valhalla_audit.replay.debugger import Loaded


class LoadedLibrary(NamedTuple):
    """A binary that is mapped into the process. An address in the file, plus `base`, is that in the process."""

    binary: Binary
    base: int
    span: range


class Spot(NamedTuple):
    """An address in a file, which keeps its meaning after the process has gone."""

    binary: Binary | None
    address: int

    @property
    def function(self) -> str:
        return self.binary.name_at(self.address) if self.binary else ""


class Libraries:
    def __init__(self) -> None:
        self._loaded: dict[tuple[str, int], LoadedLibrary] = {}
        self._binaries: dict[str, Binary | None] = {}

    def refresh(self, event: Loaded) -> tuple[list[LoadedLibrary], list[LoadedLibrary]]:
        """What has been loaded, and what dropped, since the last call."""
        now = {(path, span.start): span for path, span in _mapped_code(event.process).items()}
        dropped = [self._loaded.pop(key) for key in list(self._loaded) if event.replaced or key not in now]
        added = {}
        for (path, start), span in now.items():
            if (path, start) not in self._loaded and (binary := self._open(path)):
                added[path, start] = LoadedLibrary(binary, start if binary.movable else 0, span)
        self._loaded |= added
        return list(added.values()), dropped

    def spot(self, address: int) -> Spot:
        for library in self._loaded.values():
            if address in library.span:
                return Spot(library.binary, address - library.base)
        return Spot(None, 0)

    def caller(self, return_address: int) -> Spot:
        """The spot of the call itself: the return address may belong to the next line, or the next function."""
        return self.spot(return_address - 1)

    def _open(self, path: str) -> Binary | None:
        if path not in self._binaries:
            try:
                self._binaries[path] = Binary(Path(path))
            except InputError:  # deleted since, or made by a compiler at run time
                self._binaries[path] = None
        return self._binaries[path]


def places_of(spots: Iterable[Spot]) -> dict[Spot, list[CodePlace]]:
    """The functions that each spot is in, innermost first, with one run of addr2line for each file."""
    by_binary = defaultdict(set)
    for binary, address in spots:
        by_binary[binary].add(address)
    found = {Spot(None, 0): [CodePlace()]}
    for binary, addresses in by_binary.items():
        if binary:
            found |= {Spot(binary, address): places for address, places in binary.places(addresses).items()}
    return found


def _mapped_code(process: int) -> dict[str, range]:
    """The addresses of each mapped file, from its start to the end of its executable part."""
    starts: dict[str, int] = {}
    spans = {}
    for row in os.fsdecode(Path(f"/proc/{process}/maps").read_bytes()).split("\n")[:-1]:
        addresses, rights, offset, _, _, *named = row.split(maxsplit=5)
        if named and named[0].startswith("/"):
            start, end = (int(address, 16) for address in addresses.split("-"))
            if int(offset, 16) == 0:
                starts[named[0]] = start
            if "x" in rights and named[0] in starts:
                spans[named[0]] = range(starts[named[0]], end)
    return spans
