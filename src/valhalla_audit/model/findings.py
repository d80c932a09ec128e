"""What a check concludes."""

from typing import Literal

from msgspec import Struct

from valhalla_audit.model.anchors import Step

Verdict = Literal["holds", "violated", "unknown"]
Severity = Literal["error", "warning", "note"]
Certainty = Literal["high", "medium", "low"]


class Finding(Struct, frozen=True, kw_only=True):
    """An entry of `findings.json`.

    `subject` is what it is about within its function, such as the call as spelled. A check leaves `fingerprint` and
    `waiver` (the reason given for one) empty: they are filled in once all the findings are known.
    """

    rule: str
    verdict: Verdict
    severity: Severity
    confidence: Certainty
    message: str
    path: str
    line: int
    fingerprint: str = ""
    steps: tuple[Step, ...] = ()
    function: str = ""
    subject: str = ""
    condition: str = ""
    waiver: str = ""
    caveats: tuple[str, ...] = ()  # what keeps its confidence from being high
    apis: tuple[str, ...] = ()  # some of the public APIs that reach its function, the nearest first
    api_count: int = 0  # of all that do

    @property
    def confident(self) -> bool:
        """Whether it is certain enough to block a merge."""
        return self.verdict == "violated" and self.confidence == "high" and not self.waiver
