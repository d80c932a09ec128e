"""Finds every place that a result cites, and pins each to its text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import fields

from valhalla_audit.model.anchors import Anchor
from valhalla_audit.model.mounts import split_path
from valhalla_audit.pack.tables import clip
from valhalla_audit.source.snapshot import Snapshot


def cited_places(document: object) -> set[tuple[str, int]]:
    """The `path` and `line`, and each `X_path` and `X_line`, of every struct at any depth.

    It takes a field of all the structs of a kind at once, so that no Python runs for each of them.
    """
    places: set[tuple[str, int]] = set()
    pending: list[list[Any]] = [[document]]
    while pending:
        column = pending.pop()
        kinds = set(map(type, column))
        for kind in kinds:
            values: list[Any] = column if len(kinds) == 1 else [each for each in column if type(each) is kind]
            if issubclass(kind, Struct):
                for pair in place_fields(kind.__struct_fields__):
                    places.update(map(attrgetter(*pair), values))
                pending += [list(map(attrgetter(name), values)) for name in _nesting_fields(kind)]
            elif issubclass(kind, dict):
                pending.append([member for value in values for member in value.values()])
            elif issubclass(kind, list | tuple):
                pending.append(list(chain.from_iterable(values)))
    return set(filter(all, places))


@cache
def _nesting_fields(kind: type[Struct]) -> list[str]:
    return [field.name for field in fields(kind) if field.type not in (str, int, tuple[str, ...], tuple[int, ...])]


@cache
def place_fields(names: tuple[str, ...]) -> list[tuple[str, str]]:
    """The pairs of fields or columns that hold a place."""
    pairs = [(name, name.removesuffix("path") + "line") for name in names if name == "path" or name.endswith("_path")]
    return [pair for pair in pairs if pair[1] in names]


def excerpt_of(line: bytes) -> str:
    return clip(line.decode().strip())


def pin(places: Iterable[tuple[str, int]], snapshots: Mapping[str, Snapshot]) -> Iterator[Anchor]:
    """The anchors in order of place, given each tree by its name. Each file is read once."""
    by_path = defaultdict(list)
    for path, number in places:
        by_path[path].append(number)
    for path in sorted(by_path):
        numbers = sorted(by_path[path])
        name, inner = split_path(path, snapshots)
        snapshot = snapshots[name]
        lines = snapshot.text(inner).split(b"\n", numbers[-1])
        digest = snapshot.files[inner].digest if inner in snapshot.files else snapshot.digest(inner)
        for number in numbers:
            yield Anchor(path, number, excerpt_of(lines[number - 1]) if number <= len(lines) else "", digest)
