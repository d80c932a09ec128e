"""What the tree contains."""

from collections.abc import Iterator

from valhalla_audit.model.census import CensusRow
from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.tables import struct_table


def files(context: ViewContext) -> Iterator[tuple[str, bytes]]:
    yield "evidence/census.csv", struct_table(CensusRow, context.result.census)
