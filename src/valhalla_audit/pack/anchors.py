"""Finds every place that a result cites, and pins each to its text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from msgspec import Struct

from valhalla_audit.model.anchors import Anchor
from valhalla_audit.pack.tables import clip
from valhalla_audit.source.snapshot import Snapshot


def cited_places(document: object) -> set[tuple[str, int]]:
    """The `path` and `line`, and each `X_path` and `X_line`, of every struct at any depth."""
    places = set()
    pending = [document]
    while pending:
        value = pending.pop()
        if isinstance(value, Struct):
            for path_field, line_field in place_fields(value.__struct_fields__):
                places.add((getattr(value, path_field), getattr(value, line_field)))
            members: Iterable[object] = [getattr(value, name) for name in value.__struct_fields__]
        elif isinstance(value, dict):
            members = value.values()
        elif isinstance(value, list | tuple):
            members = value
        else:
            continue
        pending += [member for member in members if member and type(member) not in (str, int)]
    return {(path, line) for path, line in places if path and line}


@cache
def place_fields(names: tuple[str, ...]) -> list[tuple[str, str]]:
    """The pairs of fields or columns that hold a place."""
    pairs = [(name, name.removesuffix("path") + "line") for name in names if name == "path" or name.endswith("_path")]
    return [pair for pair in pairs if pair[1] in names]


def excerpt_of(line: bytes) -> str:
    return clip(line.decode().strip())


def pin(places: Iterable[tuple[str, int]], snapshot: Snapshot) -> Iterator[Anchor]:
    """The anchors in order of place. Each file is read once."""
    by_path = defaultdict(list)
    for path, number in places:
        by_path[path].append(number)
    for path in sorted(by_path):
        lines = snapshot.text(path).split(b"\n")
        digest = snapshot.files[path].digest if path in snapshot.files else snapshot.digest(path)
        for number in sorted(by_path[path]):
            yield Anchor(path, number, excerpt_of(lines[number - 1]) if number <= len(lines) else "", digest)
