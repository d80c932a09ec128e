"""Run every stage of an audit."""

from valhalla_audit.census.count import take_census
from valhalla_audit.chains.search import trace
from valhalla_audit.link.registries.mapping import operator_mapping
from valhalla_audit.model.result import Result
from valhalla_audit.pipeline.entries import choose_entries
from valhalla_audit.pipeline.project import Project


def run_audit(project: Project) -> Result:
    linker = project.linker
    entries, untraced = choose_entries(linker)
    return Result(
        revision=project.snapshot.revision,
        coverage=project.index.coverage(),
        bindings=linker.bindings(),
        operators=operator_mapping(linker.registries),
        chains=[trace(linker, name, entry) for name, entry in entries],
        untraced=untraced,
        census=take_census(project.index, project.plan.settings),
    )
