"""Try a plan's rules, and turn their outcomes into findings."""

from collections.abc import Iterator

from valhalla_audit.checks import review
from valhalla_audit.checks.inspection import Inspection
from valhalla_audit.checks.outcome import Outcome, Site
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.findings import Finding, Verdict
from valhalla_audit.model.text import counted
from valhalla_audit.templates import rules

MAX_KEPT_SHOWN = 20


def check_rule(rule: rules.Rule, inspection: Inspection) -> Outcome:
    match rule:
        case rules.ReviewRule():
            return review.check(rule, inspection)


def check_rules(inspection: Inspection) -> list[Finding]:
    """At least one finding for each rule of the plan. They have no fingerprints yet."""
    planned = inspection.linker.plan.settings.rule
    return [finding for rule in planned for finding in findings_of(rule, check_rule(rule, inspection))]


def findings_of(rule: rules.Rule, outcome: Outcome) -> Iterator[Finding]:
    yield from (_finding(rule, "violated", site) for site in outcome.violations)
    yield from (_finding(rule, "unknown", site) for site in outcome.doubts)
    if outcome.verdict == "holds":
        yield _finding(rule, "holds", _summary(outcome.kept))
    elif not outcome.violations and not outcome.doubts:
        yield _finding(rule, "unknown", Site(path="", line=0, message="the rule selects nothing in this source"))


def _summary(kept: list[Site]) -> Site:
    first = kept[0]
    if len(kept) == 1:
        return first
    steps = tuple(Step(site.path, site.line, site.message) for site in kept[:MAX_KEPT_SHOWN])
    return Site(path=first.path, line=first.line, message=f"holds at {counted(len(kept), 'site')}", steps=steps)


def _finding(rule: rules.Rule, verdict: Verdict, site: Site) -> Finding:
    return Finding(
        rule=rule.id,
        verdict=verdict,
        severity=(site.severity or rule.severity) if verdict == "violated" else "note",
        confidence="low" if verdict == "unknown" else site.confidence,
        message=site.message,
        path=site.path,
        line=site.line,
        steps=site.steps,
        function=site.function,
        subject=site.subject,
        condition=site.condition,
    )
