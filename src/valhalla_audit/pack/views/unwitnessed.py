"""The nodes and edges that rest on the resolver alone, because their excerpts do not show them."""

from collections.abc import Iterator

from msgspec.structs import astuple

from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.layout import UNWITNESSED
from valhalla_audit.pack.tables import write_table


def files(context: ViewContext) -> Iterator[tuple[str, bytes]]:
    yield UNWITNESSED, write_table(("from", "to", "path", "line", "reason"), map(astuple, context.unwitnessed))
