"""The findings, for a code scanning service."""

from collections.abc import Iterator

from valhalla_audit.pack.context import Context
from valhalla_audit.pack.sarif import to_sarif


def files(context: Context) -> Iterator[tuple[str, bytes]]:
    result = context.result
    version = context.terms.version
    sarif = to_sarif(result.findings, version=version, category="audit", prefix=result.revision.prefix)
    yield "evidence/findings.sarif", sarif
