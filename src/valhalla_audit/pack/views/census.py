"""What the tree contains."""

from collections.abc import Iterator

from msgspec.structs import astuple

from valhalla_audit.model.census import CensusRow
from valhalla_audit.pack.context import Context
from valhalla_audit.pack.tables import write_table


def files(context: Context) -> Iterator[tuple[str, bytes]]:
    rows = (["" if cell is None else cell for cell in astuple(row)] for row in context.result.census)
    yield "evidence/census.csv", write_table(CensusRow.__struct_fields__, rows)
