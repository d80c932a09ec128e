"""The table of claims, and that of options where there are any."""

from collections.abc import Iterator

from valhalla_audit.model.claims import ClaimRow
from valhalla_audit.model.options import Option
from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.tables import struct_table


def files(context: ViewContext) -> Iterator[tuple[str, bytes]]:
    result = context.result
    yield "evidence/claims.csv", struct_table(ClaimRow, result.claims)
    if result.options:
        yield "evidence/options.csv", struct_table(Option, result.options)
