"""Run every stage of an audit."""

from valhalla_audit.census.count import take_census
from valhalla_audit.model.chain import Chain
from valhalla_audit.model.result import Result
from valhalla_audit.pipeline.project import Project
from valhalla_audit.pipeline.trace import run_trace


def run_audit(project: Project) -> Result:
    chains = trace_entries(project)
    return Result(
        revision=project.snapshot.revision,
        coverage=project.index.coverage(),
        chains=chains,
        census=take_census(project.index, project.plan.settings),
    )


def trace_entries(project: Project) -> list[Chain]:
    plan, linker = project.plan, project.linker
    names = [name for name in plan.settings.entries if name not in plan.optional_entries or linker.frames(name)]
    return [run_trace(project, name).chain for name in names]
