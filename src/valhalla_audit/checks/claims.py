"""Weigh each claim by the outcomes of its rules."""

from collections.abc import Iterator, Mapping

from valhalla_audit.checks.outcome import NOTHING_SELECTED, Outcome, Site
from valhalla_audit.model.claims import ClaimRow, Standing
from valhalla_audit.model.errors import InputError
from valhalla_audit.templates.claims import Claim
from valhalla_audit.templates.mistakes import suggestion

CORROBORATING = 3


def weigh(claim: Claim, outcomes: Mapping[str, Outcome]) -> Iterator[ClaimRow]:
    """A claim's rows, one for each of its rules. Anchors are independent when their rules and their files differ."""
    for rule in claim.rules:
        if rule not in outcomes:
            hint = suggestion(rule, outcomes, "rules") if outcomes else "write it as a [[rule]] table"
            raise InputError(f"the claim '{claim.id}' rests on '{rule}', and no rule has that id", hint)
    behind = {rule: outcomes[rule] for rule in claim.rules}
    anchors = len({_anchor(outcome).path for outcome in behind.values() if outcome.verdict == "holds"})
    standing: Standing = "corroborated" if anchors >= CORROBORATING else "supported" if anchors else "unknown"
    if any(outcome.verdict == "violated" for outcome in behind.values()):
        standing = "refuted"
    for rule, outcome in behind.items():
        site = _anchor(outcome)
        yield ClaimRow(
            claim=claim.id,
            text=claim.text,
            verdict=standing,
            anchors=anchors,
            rule=rule,
            rule_verdict=outcome.verdict,
            path=site.path,
            line=site.line,
            message=site.message,
        )


def _anchor(outcome: Outcome) -> Site:
    return (outcome.violations or outcome.doubts or outcome.kept or [NOTHING_SELECTED])[0]
