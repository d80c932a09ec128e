"""Boundary rules: what one part of the code may use of another."""

from valhalla_audit.checks.inspection import CallSite, Inspection
from valhalla_audit.checks.outcome import Outcome, Site
from valhalla_audit.checks.uses import Use, field_uses
from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function, Trait
from valhalla_audit.link.cpp.words import any_of, file_spells
from valhalla_audit.link.cpp.writes import writes_to
from valhalla_audit.model.patterns import Patterns
from valhalla_audit.model.text import counted
from valhalla_audit.templates.rules import BoundaryRule


def check(rule: BoundaryRule, inspection: Inspection) -> Outcome:
    forbidden, allowed = Patterns(rule.forbid), Patterns(rule.allow)
    callers, trusted = Patterns(rule.callers), Patterns(rule.trusted)

    def is_bound(name: str) -> bool:
        return (not callers or callers.matches(name)) and not trusted.matches(name)

    calls, doubts = inspection.calls(rule, forbidden)
    for holder in inspection.holders(rule, inspection.words(forbidden)):
        calls += [
            CallSite(holder, use) for use in field_uses(inspection.cpp.reading(holder)) if use.is_one_of(forbidden)
        ]
    doubts = [each for each in doubts if not each.function or is_bound(each.function)]
    outcome = Outcome(doubts=[each for each in doubts if not allowed.matches(each.subject)])
    for call in calls:
        name, use = inspection.name(call.holder), call.use
        site = inspection.site(call, f"{name} uses {use.name}")
        if trusted.matches(name):
            outcome.kept.append(site)
        elif is_bound(name) and not forbidden.matches(name):
            is_allowed = use.is_one_of(allowed) or (rule.allow_const and _only_reads(use))
            if is_allowed is None:
                outcome.doubts.append(inspection.site(call, f"{name} gives {use.name} to code that may change it"))
            else:
                (outcome.kept if is_allowed else outcome.violations).append(site)
    if not outcome.kept and inspection.is_named(forbidden):
        outcome.kept += _bound_code(rule, inspection)
    return outcome


def _only_reads(use: Use) -> bool | None:
    """Whether a use changes nothing; None when a field goes to code whose declaration is not known."""
    if any(isinstance(each, Function) for each in use.declarations):
        return all(each.has(Trait.CONST) for each in use.declarations)
    if not use.declarations or not isinstance(use.node, ir.Member):
        return False
    kinds = {write.kind for write in writes_to(use.reading, use.node.name) if write.variable is use.node}
    return None if kinds == {"presume"} else not kinds


def _bound_code(rule: BoundaryRule, inspection: Inspection) -> list[Site]:
    """Where nothing forbidden is used at all, the rule holds provided that there is code for it to bind."""
    callers = Patterns(rule.callers)
    if not callers:
        paths = inspection.index.listed("cpp")
    else:
        cpp, words = inspection.cpp, inspection.words(callers)
        paths = sorted({path for word in words for path in cpp.catalogue.mentioning(word)})
        paths = [path for path in paths if file_spells(cpp, path, any_of(*words))]
    paths = [path for path in paths if inspection.covers(rule, path)]
    for path in paths:
        for function in inspection.cpp.catalogue.definitions(path):
            if not callers or callers.matches(inspection.name(function)):
                message = f"no use of {Patterns(rule.forbid)} in {counted(len(paths), 'file')}"
                return [Site(path=path, line=function.line, message=message)]
    return []
