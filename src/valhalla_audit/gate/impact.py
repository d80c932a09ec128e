"""The impact of a change to native code, in the form that the gate reports."""

from valhalla_audit.gate.outcome import Impact, Reach
from valhalla_audit.pipeline.impact import run_impact
from valhalla_audit.pipeline.project import Project


def measure_impact(base: Project, head: Project) -> Impact:
    found = run_impact(head, base=base, with_python=False)
    apis = [Reach(api.name, api.path, api.line, api.changed) for api in found.apis]
    others = len(found.declarations)
    return Impact(len(found.changed) - others, found.bindings, apis, not found.complete, found.gaps, others)
