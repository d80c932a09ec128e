"""The impact of a change to native code, in the form that the gate reports."""

from valhalla_audit.gate.outcome import AffectedApi, ChangeImpact
from valhalla_audit.pipeline.impact import run_impact
from valhalla_audit.pipeline.project import Project


def measure_impact(base: Project, head: Project) -> ChangeImpact:
    found = run_impact(head, base=base, with_python=False)
    apis = [AffectedApi(api.name, api.path, api.line, api.changed) for api in found.apis]
    others = len(found.declarations)
    return ChangeImpact(len(found.changed) - others, found.bindings, apis, not found.complete, found.gaps, others)
