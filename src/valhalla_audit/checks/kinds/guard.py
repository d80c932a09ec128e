"""Guard rules: a call stands under a run-time test, or its result is used."""

from functools import partial

from valhalla_audit.checks.callers import covered_by_callers
from valhalla_audit.checks.conditions import demands
from valhalla_audit.checks.inspection import CallSite, Inspection
from valhalla_audit.checks.outcome import Outcome
from valhalla_audit.facts.cpp import ir
from valhalla_audit.link.cpp.writes import writes_in, writes_to
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.patterns import Patterns
from valhalla_audit.templates.rules import GuardRule


def check(rule: GuardRule, inspection: Inspection) -> Outcome:
    calls, doubts = inspection.calls(rule, Patterns(rule.calls))
    outcome = Outcome(doubts=doubts)
    for call in calls:
        if rule.result_used:
            _check_result(call, inspection, outcome)
        else:
            _check_test(rule, call, inspection, outcome)
    return outcome


def _check_test(rule: GuardRule, call: CallSite, inspection: Inspection, outcome: Outcome) -> None:
    names = Patterns(rule.when or rule.unless)

    def test_of(call: CallSite, hopeful: bool = False) -> Step | None:
        reading = call.use.reading
        guards = inspection.guards(reading).of(call.use.node)
        demanding = (each for each in guards if demands(reading, each, names, bool(rule.when), hopeful))
        return next((each.step(call.use.path) for each in demanding), None)

    cover = covered_by_callers(call, test_of, inspection)
    state = f"{names} is {'true' if rule.when else 'false'}"
    if cover.gaps:
        message = f"{call.use.last} runs only when {state}, unless {inspection.name(call.holder)} has other callers"
        outcome.doubts.append(inspection.site(call, message, cover.gaps))
    elif cover.is_covered:
        outcome.kept.append(inspection.site(call, f"{call.use.last} runs only when {state}", cover.steps))
    elif (hoped := covered_by_callers(call, partial(test_of, hopeful=True), inspection)).is_covered:
        message = f"the test that {state} is of a copy, which other code may have changed"
        outcome.doubts.append(inspection.site(call, message, hoped.steps))
    else:
        steps = (*cover.steps, *inspection.witness(call.use.reading, call.use.node))
        message = f"{inspection.name(call.holder)} calls {call.use.last} with no test that {state}"
        outcome.violations.append(inspection.site(call, message, steps, "high" if cover.is_sure else "medium"))


def _check_result(call: CallSite, inspection: Inspection, outcome: Outcome) -> None:
    use = call.use
    guards = inspection.guards(use.reading)
    if not isinstance(use.node, ir.Call):
        return
    parent = guards.parents.get(use.node)
    kept_in = parent if isinstance(parent, ir.Declare) else _assigned_local(parent)
    if not isinstance(parent, ir.Evaluate) and (kept_in is None or _is_read(kept_in, use.node, call, inspection)):
        outcome.kept.append(inspection.site(call, f"the result of {use.last} is used, or cast to void"))
        return
    message = f"{inspection.name(call.holder)} drops the result of {use.last}"
    if tested := _tested_output(call, inspection):
        outcome.violations.append(inspection.site(call, f"{message}, but tests what it fills in", [tested], "low"))
    else:
        outcome.violations.append(inspection.site(call, message))


def _assigned_local(node: ir.Node | None) -> ir.Declare | None:
    return node.target.local if isinstance(node, ir.Assign) and isinstance(node.target, ir.Name) else None


def _is_read(local: ir.Declare, stored: ir.Node, call: CallSite, inspection: Inspection) -> bool:
    """Whether a local that a result was stored in is looked at afterwards."""
    guards, nodes = inspection.guards(call.use.reading), call.use.reading.nodes
    store = guards.parents[stored]
    if local.static or local.type.endswith("&") or isinstance(guards.parents.get(store), ir.Expression | ir.If):
        return True
    loops = [parent for parent, _ in guards.ancestors(stored) if isinstance(parent, ir.Loop | ir.ForEach)]
    later = nodes[nodes.index(loops[-1] if loops else stored) :]
    later += [inner for node in nodes if isinstance(node, ir.Lambda) for inner in ir.walk(node)]
    assigned = (write for write in writes_to(call.use.reading, local) if write.value)
    written = {write.variable for write in assigned if isinstance(write.node, ir.Assign)}
    return any(isinstance(node, ir.Name) and node.local is local and node not in written for node in later)


def _tested_output(call: CallSite, inspection: Inspection) -> Step | None:
    """A later test of a local that the call was given to fill."""
    use = call.use
    outputs = {write.local for write in writes_in(use.reading, use.node) if write.kind == "expose" and write.local}
    nodes = use.reading.nodes
    for node in nodes[nodes.index(use.node) :]:
        if isinstance(node, ir.If) and any(isinstance(n, ir.Name) and n.local in outputs for n in ir.walk(node.test)):
            return Step(use.path, node.line, "what the call fills in is tested here")
    return None
