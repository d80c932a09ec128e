"""The chains and the findings, as JSON."""

from collections.abc import Iterator

from valhalla_audit.pack.chain_file import write_chains
from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.layout import CHAINS, FINDINGS
from valhalla_audit.pack.manifest import pretty_json


def files(context: ViewContext) -> Iterator[tuple[str, bytes]]:
    yield CHAINS, write_chains(context.result.chains)
    yield FINDINGS, pretty_json(context.result.findings)
