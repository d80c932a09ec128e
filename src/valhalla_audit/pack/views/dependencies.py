"""The table of third-party libraries and submodules."""

from collections.abc import Iterator

from valhalla_audit.model.dependencies import Dependency
from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.tables import struct_table


def files(context: ViewContext) -> Iterator[tuple[str, bytes]]:
    yield "evidence/dependencies.csv", struct_table(Dependency, context.result.dependencies)
