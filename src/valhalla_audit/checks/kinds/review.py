"""Rules that code cannot decide: they are listed with their anchors, and never counted as held."""

from valhalla_audit.checks.inspection import Inspection
from valhalla_audit.checks.outcome import Outcome, Site
from valhalla_audit.checks.subjects import symbols
from valhalla_audit.model.anchors import Step
from valhalla_audit.templates.rules import ReviewRule

MAX_ANCHORS = 20


def check(rule: ReviewRule, inspection: Inspection) -> Outcome:
    found = {
        name: [s for s in symbols(name, "", inspection) if inspection.covers(rule, s.path)] for name in rule.anchors
    }
    steps = tuple(
        Step(each.path, each.line, each.name) for subjects in found.values() for each in subjects[:MAX_ANCHORS]
    )
    lost = ", ".join(name for name in found if not found[name])
    message = "needs review" + f": {rule.text}" * bool(rule.text) + f" (not found: {lost})" * bool(lost)
    first = steps[0] if steps else Step("", 0)
    return Outcome(doubts=[Site(path=first.path, line=first.line, message=message, steps=steps)])
