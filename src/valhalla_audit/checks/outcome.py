"""What checking one rule gives, before it is turned into findings."""

from msgspec import Struct

from valhalla_audit.model.anchors import Step
from valhalla_audit.model.findings import Certainty, Severity, Verdict


class Site(Struct, frozen=True, kw_only=True):
    """A place that a rule was tried on. `steps` is the witness; `severity`, when given, replaces the rule's.

    `subject` tells the site from others in its function and holds no line number: it goes into the fingerprint.
    """

    path: str
    line: int
    message: str
    function: str = ""
    subject: str = ""
    steps: tuple[Step, ...] = ()
    condition: str = ""
    confidence: Certainty = "high"
    severity: Severity | None = None


NOTHING_SELECTED = Site(path="", line=0, message="the rule selects nothing in this source")


class Outcome(Struct):
    """The sites that break a rule, those that could not be decided (every gap is one), and those that keep it."""

    violations: list[Site] = []
    doubts: list[Site] = []
    kept: list[Site] = []

    @property
    def verdict(self) -> Verdict:
        """A rule holds only when it was tried on something, and nothing was left in doubt."""
        if self.violations:
            return "violated"
        return "holds" if self.kept and not self.doubts else "unknown"
