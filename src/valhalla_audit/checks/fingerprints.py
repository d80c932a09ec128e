"""Give each finding an identity that survives moved lines."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable

from msgspec import structs

from valhalla_audit.model.findings import Finding

_TOKEN = re.compile(r"\w+|\S")
_LENGTH = 16


def fingerprinted(findings: Iterable[Finding]) -> list[Finding]:
    """The findings in order of place. Those alike in rule, file, function and subject are told apart by their order."""
    seen: Counter[tuple[str, ...]] = Counter()
    marked = []
    for finding in sorted(findings, key=_order):
        identity = (finding.rule, finding.path, finding.function, normalised(finding.subject))
        text = "\0".join((*identity, str(seen[identity])))
        seen[identity] += 1
        digest = hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()
        marked.append(structs.replace(finding, fingerprint=digest[:_LENGTH]))
    return marked


def normalised(code: str) -> str:
    """The same text however a formatter spaces it."""
    return " ".join(_TOKEN.findall(code))


def _order(finding: Finding) -> tuple[object, ...]:
    return finding.path, finding.line, finding.rule, finding.subject, finding.message, finding.condition, finding.steps
