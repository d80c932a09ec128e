"""Try a plan's rules, and turn their outcomes into findings."""

from collections.abc import Iterator
from functools import partial

from msgspec import Struct

from valhalla_audit.checks.claims import weigh
from valhalla_audit.checks.inspection import Inspection
from valhalla_audit.checks.kinds import argument, boundary, fact, flow, guard, order, reach, review
from valhalla_audit.checks.option_dictionaries import check_dictionaries
from valhalla_audit.checks.options import OptionListing, read_table
from valhalla_audit.checks.outcome import NOTHING_SELECTED, Outcome, Site
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.claims import ClaimRow
from valhalla_audit.model.findings import Certainty, Finding, Verdict
from valhalla_audit.model.options import Option
from valhalla_audit.model.stability import NarrowingCast
from valhalla_audit.model.text import counted
from valhalla_audit.templates import rules
from valhalla_audit.templates.flow import FlowRule
from valhalla_audit.templates.options import OptionTable
from valhalla_audit.templates.rule_base import RuleBase

MAX_KEPT_SHOWN = 20

_CERTAINTIES: tuple[Certainty, ...] = ("low", "medium", "high")


class Checked(Struct, frozen=True):
    """What the rules gave. There is at least one finding for each rule, and none has a fingerprint yet."""

    findings: list[Finding]
    options: list[Option]
    claims: list[ClaimRow]
    casts: list[NarrowingCast]


def check_rules(inspection: Inspection) -> Checked:
    settings, remember = inspection.linker.plan.settings, inspection.index.remember
    tables = _option_tables(inspection)
    options = [option for _, found in tables for option in found.options]
    tried: list[tuple[RuleBase, Outcome]] = []
    for number, rule in enumerate(settings.rule):
        check = partial(_check_rule, rule, inspection)
        tried.append((rule, remember(f"rule {number}", Outcome, check) if _can_be_kept(rule) else check()))
    for number, (table, found) in enumerate(tables):
        if table.read_by:
            tried.append((table.unread_rule, found.unread))
        if table.dictionaries:
            check = partial(_check_dictionaries, table, inspection)
            tried.append((table.python_rule, remember(f"dictionaries {number}", Outcome, check)))
    outcomes = {rule.id: outcome for rule, outcome in tried}
    findings = [finding for rule, outcome in tried for finding in findings_of(rule, outcome)]
    claims = [row for claim in settings.claim for row in weigh(claim, outcomes)]
    return Checked(findings, options, claims, inspection.numerics.casts)


def _option_tables(inspection: Inspection) -> list[tuple[OptionTable, OptionListing]]:
    """The tables of options. A rule that uses them calls this itself, so that its cached outcome depends on them."""
    return [
        (table, inspection.index.remember(f"options {number}", OptionListing, partial(read_table, table, inspection)))
        for number, table in enumerate(inspection.linker.plan.settings.options)
    ]


def _options(inspection: Inspection) -> list[Option]:
    return [option for _, found in _option_tables(inspection) for option in found.options]


def _can_be_kept(rule: rules.Rule) -> bool:
    """Whether a rule's outcome may be cached whole.

    Hazards are cached for each file instead. Facts about files and their lines come from the census, beyond the index.
    """
    if isinstance(rule, rules.FactRule):
        return not rule.files and rule.expect.lines is None
    return not (isinstance(rule, FlowRule) and rule.hazard)


def _check_dictionaries(table: OptionTable, inspection: Inspection) -> Outcome:
    return check_dictionaries(table.dictionaries, _options(inspection), inspection.index)


def _check_rule(rule: rules.Rule, inspection: Inspection) -> Outcome:
    match rule:
        case rules.ReachRule():
            return reach.check(rule, inspection)
        case rules.ArgumentRule():
            return argument.check(rule, inspection)
        case rules.GuardRule():
            return guard.check(rule, inspection)
        case rules.OrderRule():
            return order.check(rule, inspection)
        case rules.BoundaryRule():
            return boundary.check(rule, inspection)
        case FlowRule():
            return flow.check(rule, inspection)
        case rules.FactRule():
            return fact.check(rule, inspection, _options(inspection) if rule.option else ())
        case rules.ReviewRule():
            return review.check(rule, inspection)


def findings_of(rule: RuleBase, outcome: Outcome) -> Iterator[Finding]:
    """A finding for each violation and each doubt; with neither, one that sums the rule up."""
    yield from (_finding(rule, "violated", site) for site in outcome.violations)
    yield from (_finding(rule, "unknown", site) for site in outcome.doubts)
    if outcome.verdict == "holds":
        yield _finding(rule, "holds", _summary(outcome.kept))
    elif not outcome.violations and not outcome.doubts:
        yield _finding(rule, "unknown", NOTHING_SELECTED)


def _summary(kept: list[Site]) -> Site:
    first = kept[0]
    if len(kept) == 1:
        return first
    steps = tuple(Step(site.path, site.line, site.message) for site in kept[:MAX_KEPT_SHOWN])
    places = {(site.path, site.line) for site in kept}
    message = f"holds at {counted(len(places), 'site')}" if len(places) > 1 else "; ".join(s.note for s in steps)
    return Site(path=first.path, line=first.line, message=message, steps=steps)


def _finding(rule: RuleBase, verdict: Verdict, site: Site) -> Finding:
    return Finding(
        rule=rule.id,
        verdict=verdict,
        severity=(site.severity or rule.severity) if verdict == "violated" else "note",
        confidence="low" if verdict == "unknown" else min(site.confidence, rule.confidence, key=_CERTAINTIES.index),
        message=site.message,
        path=site.path,
        line=site.line,
        steps=site.steps,
        function=site.function,
        # A site that goes from unknown to violated must not keep its fingerprint.
        subject=site.subject if verdict == "violated" else f"{site.subject} {verdict}".lstrip(),
        condition=site.condition,
    )
