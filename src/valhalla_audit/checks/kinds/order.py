"""Order rules: one call comes before another, or is paired with it."""

from collections.abc import Collection

from valhalla_audit.checks.inspection import CallSite, Inspection
from valhalla_audit.checks.outcome import Outcome, Site
from valhalla_audit.checks.pairing import Pairing
from valhalla_audit.checks.uses import Use
from valhalla_audit.link.cpp.words import Holder
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.patterns import Patterns
from valhalla_audit.templates.rules import OrderRule


def check(rule: OrderRule, inspection: Inspection) -> Outcome:
    return _sequence(rule, inspection) if rule.needs == "neither" else Pairing(rule, inspection).check()


def _sequence(rule: OrderRule, inspection: Inspection) -> Outcome:
    """No `first` follows a `then`. One of the two may stand in a function that is called directly."""
    first = Patterns(rule.first)
    (firsts, doubts), (thens, more) = inspection.calls(rule, first), inspection.calls(rule, Patterns(rule.then))
    outcome = Outcome(doubts=doubts + more)
    with_first, with_then = (dict.fromkeys(call.holder for call in calls) for calls in (firsts, thens))
    above = [CallSite(holder, use) for holder in with_first for use in _calls_of(with_then, holder, inspection)]
    late: dict[Use, Site] = {}
    for call, is_direct in (*((call, True) for call in thens), *((call, False) for call in above)):
        timeline, moments = inspection.when(call.use)
        indirect = _calls_of(with_first, call.holder, inspection) if is_direct else []
        following = (use for moment in moments for use in timeline.following(moment))
        if use := next((use for use in following if use.is_one_of(first) or use in indirect), None):
            message = f"{inspection.name(call.holder)} calls {use.last} after {call.use.last}"
            steps = [Step(call.use.path, call.use.line, call.use.name)]
            is_sure = is_direct and use.is_one_of(first)
            late.setdefault(
                use, inspection.site(CallSite(call.holder, use), message, steps, "high" if is_sure else "medium")
            )
        elif is_direct and firsts:
            outcome.kept.append(inspection.site(call, f"no {first} follows {call.use.last}"))
    outcome.violations += late.values()
    return outcome


def _calls_of(callees: Collection[Holder], caller: Holder, inspection: Inspection) -> list[Use]:
    names = {each.name for each in callees}
    uses = (use for use in inspection.uses(inspection.cpp.reading(caller)) if use.last in names)
    return [use for use in uses if any(each in callees for each in use.definitions)]
