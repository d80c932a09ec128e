"""`paths/`: the four lists of `Paths` as JSON Lines, so that an item's position is its line, counted from 0."""

from collections.abc import Iterator
from typing import TypeVar

import msgspec
from msgspec import Struct

from valhalla_audit.model.reach import Paths
from valhalla_audit.pack.layout import PATH_CONTEXTS, PATH_EDGES, PATH_NODES, PATH_STARTS

T = TypeVar("T")


class Start(Struct, frozen=True):
    python_name: str
    context: int


def write_paths(paths: Paths) -> Iterator[tuple[str, bytes]]:
    lines = msgspec.json.Encoder().encode_lines
    yield PATH_NODES, lines(paths.nodes)
    yield PATH_EDGES, lines(paths.edges)
    yield PATH_CONTEXTS, lines(paths.contexts)
    yield PATH_STARTS, lines(Start(*start) for start in sorted(paths.starts.items()))


def read_items(data: bytes, kind: type[T]) -> list[T]:
    """Raises ValueError unless every line is one item."""
    decode = msgspec.json.Decoder(kind).decode
    items: list[T] = []
    try:
        for line in data.splitlines():
            items.append(decode(line))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"line {len(items) + 1}: {error}") from error
    return items
