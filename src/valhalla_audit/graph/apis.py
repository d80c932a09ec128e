"""Every public Python callable of a tree, once, with all the names that lead to it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from msgspec import Struct

from valhalla_audit.index.reads import Input
from valhalla_audit.link.linker import Linker
from valhalla_audit.link.python.public import Bond, is_public

_MAX_NESTING = 3  # of classes, which may hold each other


class Api(Struct, frozen=True, array_like=True, gc=False):
    """`number` is that of its frame, and `owner` the key of a module or a class that offers it."""

    name: str
    aliases: tuple[str, ...]
    path: str
    line: int
    number: int
    owner: str
    depth: int  # in modules
    holds_data: bool


class _Offered(Struct, array_like=True):
    callables: list[tuple[str, int, str, int, bool]]  # each name with the number, the place and `holds_data`
    owners: list[tuple[str, Bond, str]]


class _Named(Struct, frozen=True):
    """One way to a module or a class."""

    name: str
    key: str
    depth: int
    nesting: int = 0


def public_apis(linker: Linker) -> list[Api]:
    """The shallowest first. The methods of private classes that they return are last."""
    listing = _Listing(linker)
    roots = linker.index.remember("packages", list[tuple[str, str]], linker.python.public.roots)
    listing.walk([_Named(name, key, 0) for name, key in roots])
    extensions = [name for name in linker.natives.extensions() if f"native {name}" not in listing.offers]
    # An extension with a private name is an API only where no Python stands in front of it.
    wanted = [name for name in extensions if is_public(name) or (not listing.names and name[0] != "<")]
    listing.walk([_Named(name, f"native {name}", name.count(".")) for name in wanted])
    listing.walk([each for key, each in listing.results.items() if key not in listing.offers])
    return list(listing.apis())


class _Listing:
    def __init__(self, linker: Linker) -> None:
        self.offers: dict[str, _Offered] = {}
        self.names: dict[int, list[tuple[str, _Named, tuple[str, int, bool]]]] = defaultdict(list)
        self.results: dict[str, _Named] = {}
        self._linker = linker

    def walk(self, wave: list[_Named]) -> None:
        derived = self._linker.index.derived
        while wave:
            keys = [key for key in dict.fromkeys(each.key for each in wave) if key not in self.offers]
            self.offers |= derived.each("public names", _Offered, keys, partial(_offered, self._linker))
            wave = [inner for owner in wave for inner in self._visit(owner)]

    def _visit(self, owner: _Named) -> Iterator[_Named]:
        offered = self.offers[owner.key]
        for name, number, path, line, holds_data in offered.callables:
            self.names[number].append((f"{owner.name}.{name}", owner, (path, line, holds_data)))
        for name, bond, key in offered.owners:
            if bond == "result":
                self.results.setdefault(key, _Named(name, key, owner.depth + 1))
            elif key != owner.key and owner.nesting < _MAX_NESTING:
                is_deeper = bond == "module"
                is_own = is_deeper and key.startswith("module ")
                yield _Named(f"{owner.name}.{name}", key, owner.depth + is_deeper, owner.nesting + (not is_own))

    def apis(self) -> Iterator[Api]:
        """A name that may mean several things, as in the branches of an `if`, stands for the first."""
        taken: set[str] = set()
        for number, ways in self.names.items():
            ways = sorted(ways, key=lambda way: (way[1].depth, way[0].count(".")))
            if names := [name for name in dict.fromkeys(name for name, _, _ in ways) if name not in taken]:
                taken.update(names)
                _, owner, (path, line, holds_data) = ways[0]
                yield Api(names[0], tuple(sorted(names[1:])), path, line, number, owner.key, owner.depth, holds_data)


def _offered(linker: Linker, key: str) -> _Offered:
    offer, callables = linker.python.public.offer(key, with_owners=True), []
    for name, frame in offer.callables:
        identity, symbol = frame.identity(), frame.symbol
        callables.append((name, identity.number, symbol.path, symbol.line, name in offer.holding_data))
        for path in (symbol.path, *identity.cites):
            linker.index.reads.note(Input.TEXT, path)
    return _Offered(callables, offer.owners)
