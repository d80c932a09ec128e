"""Which files were read, which of their lines are cited, and which calls go on in a mounted tree."""

from collections.abc import Iterator

from valhalla_audit.model.anchors import Anchor
from valhalla_audit.model.coverage import Coverage
from valhalla_audit.model.mounts import Crossing
from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.layout import ANCHORS, COVERAGE, CROSSINGS, MOUNTED_COVERAGE
from valhalla_audit.pack.tables import struct_table, write_table


def files(context: ViewContext) -> Iterator[tuple[str, bytes]]:
    yield ANCHORS, struct_table(Anchor, context.anchors.values())
    result = context.result
    yield COVERAGE, _coverage(context, result.coverage)
    if result.mounts:
        yield MOUNTED_COVERAGE, _coverage(context, [row for each in result.mounts for row in each.coverage])
    if result.mounts and result.reach:
        yield CROSSINGS, struct_table(Crossing, result.crossings)


def _coverage(context: ViewContext, rows: list[Coverage]) -> bytes:
    def digest(path: str) -> str:
        source, inner = context.source_of(path)
        return source.snapshot.files[inner].digest if inner in source.snapshot.files else ""

    cells = ((row.path, row.status, row.reason, digest(row.path)) for row in rows)
    return write_table(("path", "status", "reason", "digest"), cells)
