"""What a check concludes."""

from typing import Literal

from msgspec import Struct

from valhalla_audit.model.anchors import Step

Verdict = Literal["holds", "violated", "unknown"]
Severity = Literal["error", "warning", "note"]
Certainty = Literal["high", "medium", "low"]


class Finding(Struct, frozen=True, kw_only=True):
    """An entry of `findings.json`. The fingerprint survives moved lines; `waiver` is the reason given for one."""

    rule: str
    verdict: Verdict
    severity: Severity
    confidence: Certainty
    message: str
    path: str
    line: int
    fingerprint: str
    steps: tuple[Step, ...] = ()
    function: str = ""
    condition: str = ""
    waiver: str = ""

    @property
    def confident(self) -> bool:
        """Whether it is certain enough to block a merge."""
        return self.verdict == "violated" and self.confidence == "high" and not self.waiver
