"""How sure a finding is. This is decided here alone, from the reasons that its path has gathered."""

from collections.abc import Iterable, Mapping
from enum import Enum

from msgspec import Struct

from valhalla_audit.model.anchors import Step
from valhalla_audit.model.findings import Certainty, Finding, Severity


class Reason(Enum):
    """Something on a path that is not known for sure. Its value is shown as a caveat of the finding."""

    EXCEPTION = "the path needs a call to throw"
    FAILED_RESIZE = "the path needs a resize to fail"
    SOMETIMES = "a callee does this on some of its paths only"
    PATTERN = "a function on the way is known only by a pattern of its name"
    NOT_UNDERSTOOD = "some code on the way is not understood"
    MAY_NOT_RETURN = "an unlisted function on the way may never return"
    UNDER_CONDITION = "the path depends on a condition that may never hold"
    LASTING = "it is held by a global or a field, which other code may change"
    WRAPPED = "what a function of the tree gives is inferred from its body"
    IN_CONTAINER = "the elements of a container are not told apart"
    MAY_BE_SHARED = "another reference may keep the object alive"
    KEPT_ALIVE = "the reference may be meant to keep the object alive"
    IMMORTAL = "from Python 3.12 on, the count of this object does not matter"
    EXHAUSTION = "the call fails only when memory runs out"
    ABSENCE = "the call fails only when what it looks for is not there"
    ENTRY = "that the function starts without the GIL is inferred from where the code takes it"
    UNLISTED = "it is given to a function that no template lists"
    RUNS_ONCE = "the function runs once in a process"


_LOW = frozenset({Reason.UNLISTED, Reason.RUNS_ONCE})
_SUREST_FIRST = ("high", "medium", "low")


class Kind(Struct, frozen=True):
    """A rule of the findings that paths give. `text` says in a sentence what it reports."""

    rule: str
    severity: Severity
    text: str


def holding(conditions: Mapping[Reason, object]) -> frozenset[Reason]:
    """The reasons whose conditions are true."""
    return frozenset(reason for reason, holds in conditions.items() if holds)


def certainty(reasons: frozenset[Reason]) -> Certainty:
    """`high` for a path with no reason for doubt, `low` for one with a grave reason, and otherwise `medium`."""
    return "high" if not reasons else "medium" if reasons.isdisjoint(_LOW) else "low"


def rank(confidence: Certainty) -> int:
    """A sort key that puts the surest first."""
    return _SUREST_FIRST.index(confidence)


def violation(
    kind: Kind,
    reasons: Iterable[Reason],
    message: str,
    at: Step,
    steps: tuple[Step, ...],
    function: str,
    subject: str,
    condition: str,
) -> Finding:
    """A finding whose confidence and caveats follow from `reasons`."""
    reasons = frozenset(reasons)
    return Finding(
        rule=kind.rule,
        verdict="violated",
        severity=kind.severity,
        confidence=certainty(reasons),
        message=message,
        path=at.path,
        line=at.line,
        steps=steps,
        function=function,
        subject=subject,
        condition=condition,
        caveats=tuple(each.value for each in Reason if each in reasons),
    )


def unfinished(kind: Kind, at: Step, function: str) -> Finding:
    """What a search says when it meets a limit before it finds anything."""
    return Finding(
        rule=kind.rule,
        verdict="unknown",
        severity="note",
        confidence="low",
        message=f"`{function}` has too many paths to follow",
        path=at.path,
        line=at.line,
        function=function,
        subject="unknown",
    )
