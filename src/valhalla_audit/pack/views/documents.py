"""The chains and the findings, as JSON."""

from collections.abc import Iterator

from valhalla_audit.pack.chain_file import CHAINS, write_chains
from valhalla_audit.pack.context import Context
from valhalla_audit.pack.manifest import pretty_json


def files(context: Context) -> Iterator[tuple[str, bytes]]:
    yield CHAINS, write_chains(context.result.chains)
    yield "evidence/findings.json", pretty_json(context.result.findings)
