"""The evidence on numerical stability."""

from collections import defaultdict

from msgspec import structs

from valhalla_audit.model.chain import Chain
from valhalla_audit.model.stability import NarrowingCast


def with_entries(casts: list[NarrowingCast], chains: list[Chain]) -> list[NarrowingCast]:
    """Each cast with the entries that reach it."""
    entries = defaultdict(list)
    for chain in chains:
        for place in dict.fromkeys((node.path, node.line) for node in chain.nodes):
            entries[place].append(chain.entry)
    return [structs.replace(cast, entries=tuple(entries[cast.path, cast.function_line])) for cast in casts]
