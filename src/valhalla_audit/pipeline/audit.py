"""Run every stage of an audit."""

from valhalla_audit.census.count import take_census
from valhalla_audit.chains.search import trace
from valhalla_audit.checks.waivers import conclude, read_waivers
from valhalla_audit.flow.ownership.stories import tell
from valhalla_audit.link.registries.mapping import operator_mapping
from valhalla_audit.model.findings import Finding
from valhalla_audit.model.lifecycle import Lifecycle
from valhalla_audit.model.result import Result
from valhalla_audit.pipeline.entries import choose_entries
from valhalla_audit.pipeline.project import Project
from valhalla_audit.pipeline.requirements import anchor_requirements
from valhalla_audit.pipeline.stability import stability_of


def run_audit(project: Project) -> Result:
    linker = project.linker
    entries, untraced = choose_entries(linker)
    chains = [trace(linker, name, entry) for name, entry in entries]
    return Result(
        revision=project.snapshot.revision,
        coverage=sorted([*project.index.coverage(), *linker.registries.coverage()]),
        bindings=linker.bindings(),
        operators=operator_mapping(linker.registries),
        requirements=anchor_requirements(project),
        chains=chains,
        untraced=untraced,
        lifecycle=Lifecycle(allocations=[each.row for each in project.allocations], episodes=tell(linker)),
        findings=conclude(findings_of(project), read_waivers(project.index, project.plan)),
        options=project.checked.options,
        claims=project.checked.claims,
        census=take_census(project.index, project.plan.settings),
        stability=stability_of(project, chains),
    )


def findings_of(project: Project) -> list[Finding]:
    """What every check finds, without fingerprints or waivers."""
    return [*project.checked.findings, *(finding for each in project.allocations for finding in each.findings)]
