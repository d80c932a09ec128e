"""The plan's allocators that a debugger can follow, as the symbols and arguments to look at."""

from collections.abc import Iterator
from typing import NamedTuple

from valhalla_audit.templates.schema import Template

_IN_REGISTERS = 6


class WatchedAllocator(NamedTuple):
    """An allocator to set a breakpoint on. `api` is its name in `lifecycle.csv`.

    `out` is the argument that receives the pointer, if that is not returned. The size is the product of the arguments
    that `size` lists.
    """

    api: str
    symbol: str
    out: int | None
    size: tuple[int, ...]
    releasers: tuple[tuple[str, int], ...]  # each with the argument that holds the pointer


def allocators_of(settings: Template) -> Iterator[WatchedAllocator]:
    """The allocators to watch, less methods: a symbol does not show whether `this` takes the first register."""
    for brackets in ("", "[]"):
        yield WatchedAllocator(
            f"new{brackets}", f"operator new{brackets}", None, (0,), ((f"operator delete{brackets}", 0),)
        )
    takers = [(table.family, table.names, table.argument) for table in settings.releaser if not table.later]
    takers += [(table.family, table.names, table.resizes) for table in settings.allocator if table.resizes is not None]
    counted = {table.family for table in settings.allocator if table.acquires is not None}
    for table in (each for each in settings.allocator if each.family not in counted):
        releasers = tuple(
            (name, argument)
            for family, names, argument in takers
            for name in names
            if family == table.family and "::" not in name and argument < _IN_REGISTERS
        )
        size = () if table.size is None or table.size >= _IN_REGISTERS else (table.size,)
        for name in table.names:
            if releasers and "::" not in name and (table.out or 0) < _IN_REGISTERS:
                yield WatchedAllocator(name, name, table.out, (0, 1) if name == "calloc" else size, releasers)
