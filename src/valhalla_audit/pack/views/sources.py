"""Which files were read, and which of their lines are cited."""

from collections.abc import Iterator

from valhalla_audit.model.anchors import Anchor
from valhalla_audit.pack.context import Context
from valhalla_audit.pack.layout import ANCHORS, COVERAGE
from valhalla_audit.pack.tables import struct_table, write_table


def files(context: Context) -> Iterator[tuple[str, bytes]]:
    yield ANCHORS, struct_table(Anchor, context.anchors.values())
    read = context.snapshot.files
    rows = (
        (row.path, row.status, row.reason, read[row.path].digest if row.path in read else "")
        for row in context.result.coverage
    )
    yield COVERAGE, write_table(("path", "status", "reason", "digest"), rows)
