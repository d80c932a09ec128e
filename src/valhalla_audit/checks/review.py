"""Rules that code cannot decide: they are listed with their anchors, and never counted as held."""

from valhalla_audit.checks.inspection import Inspection
from valhalla_audit.checks.outcome import Outcome, Site, undecided
from valhalla_audit.model.anchors import Step
from valhalla_audit.templates.rules import ReviewRule


def check(rule: ReviewRule, inspection: Inspection) -> Outcome:
    symbols = [frame.symbol for name in rule.anchors for frame in inspection.linker.frames(name)]
    steps = tuple(Step(symbol.path, symbol.line, symbol.name) for symbol in symbols)
    if not steps:
        return undecided("needs review")
    return Outcome(doubts=[Site(path=steps[0].path, line=steps[0].line, message="needs review", steps=steps)])
