"""The table of requirements."""

from collections.abc import Iterator

from valhalla_audit.model.requirements import Anchored
from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.tables import struct_table


def files(context: ViewContext) -> Iterator[tuple[str, bytes]]:
    yield "evidence/requirements.csv", struct_table(Anchored, context.result.requirements)
