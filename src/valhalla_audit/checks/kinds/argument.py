"""Argument rules: the values that a call may be given."""

from collections.abc import Sequence

from valhalla_audit.checks.arguments import argument_values, is_among
from valhalla_audit.checks.inspection import CallSite, Inspection
from valhalla_audit.checks.outcome import Outcome
from valhalla_audit.checks.possible_values import PossibleValue
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.patterns import Patterns
from valhalla_audit.templates.rules import ArgumentRule


def check(rule: ArgumentRule, inspection: Inspection) -> Outcome:
    calls, doubts = inspection.calls(rule, Patterns(rule.calls))
    outcome = Outcome(doubts=doubts)
    for call in calls:
        _check_call(rule, call, inspection, outcome)
    return outcome


def _check_call(rule: ArgumentRule, call: CallSite, inspection: Inspection, outcome: Outcome) -> None:
    values = argument_values(call, rule.argument, inspection)
    answers = [(value, is_among(value, rule.allow or rule.forbid)) for value in values]
    suspect = [value for value, answer in answers if answer == bool(rule.forbid)]
    wrong = [value for value in suspect if not value.picked or len(suspect) == len(values)]
    open_ = suspect + [value for value, answer in answers if answer is None]
    subject = f"argument {rule.argument} of {call.use.last}"
    if wrong:
        is_sure = len(wrong) == len(values) or not all(value.remote for value in wrong)
        message = f"{subject} {'is' if len(wrong) == len(values) else 'may be'} {_listed(wrong)}"
        steps = (*_origins(wrong), *inspection.witness(call.use.reading, call.use.node))
        outcome.violations.append(inspection.site(call, message, steps, "high" if is_sure else "medium"))
    elif open_ or not values:
        message = f"{subject} could not be worked out" + f": it depends on {_listed(open_)}" * bool(open_)
        outcome.doubts.append(inspection.site(call, message, _origins(open_)))
    else:
        outcome.kept.append(inspection.site(call, f"{subject} is {_listed(values)}", _origins(values)))


def _listed(values: Sequence[PossibleValue]) -> str:
    return " or ".join(dict.fromkeys(map(str, values)))


def _origins(values: Sequence[PossibleValue]) -> list[Step]:
    return list(dict.fromkeys(value.origin for value in values))
