"""Run every stage of an audit."""

from msgspec import Struct

from valhalla_audit.census.count import take_census
from valhalla_audit.chains.search import trace
from valhalla_audit.checks.numerics.overflow import overflow_trails
from valhalla_audit.checks.runner import Checked
from valhalla_audit.checks.waivers import conclude, read_waivers
from valhalla_audit.flow.ownership.stories import tell
from valhalla_audit.flow.ownership.verdicts import Judgement
from valhalla_audit.link.registries.mapping import operator_mapping
from valhalla_audit.model.bindings import Binding
from valhalla_audit.model.chain import Chain
from valhalla_audit.model.coverage import Coverage
from valhalla_audit.model.findings import Finding
from valhalla_audit.model.lifecycle import Episode, Lifecycle
from valhalla_audit.model.requirements import Anchored
from valhalla_audit.model.result import Result
from valhalla_audit.model.stability import OverflowTrail, Stability
from valhalla_audit.pipeline.beside import Job, side_by_side
from valhalla_audit.pipeline.entries import choose_entries
from valhalla_audit.pipeline.project import Project
from valhalla_audit.pipeline.requirements import anchor_requirements, with_commits
from valhalla_audit.pipeline.stability import with_entries
from valhalla_audit.pipeline.trace import keep_trace


class _Traced(Struct):
    """What comes of following calls. These share so many paths that they are best worked out together."""

    chains: list[Chain]
    untraced: int
    requirements: list[Anchored]
    episodes: list[Episode]
    trails: list[OverflowTrail]


def run_audit(project: Project) -> Result:
    """Each stage has resolvers of its own, so their order makes no difference. The longest start first."""
    index, plan = project.index, project.plan
    allocations = Job(lambda: project.allocations)
    checked = Job(lambda: project.checked)
    census = Job(lambda: take_census(index, plan.settings))
    operators = Job(lambda: operator_mapping(project.linker.registries))
    linked, revision = Job(lambda: _link(project)), project.snapshot.revision
    side_by_side(index, linked, allocations, checked, census, operators)
    traced, bindings, coverage = linked.result
    return Result(
        revision=revision,
        coverage=coverage,
        bindings=bindings,
        operators=operators.result,
        requirements=with_commits(traced.requirements, revision),
        chains=traced.chains,
        untraced=traced.untraced,
        lifecycle=Lifecycle(allocations=[each.row for each in allocations.result], episodes=traced.episodes),
        findings=conclude(findings_of(checked.result, allocations.result), read_waivers(index, plan)),
        options=checked.result.options,
        claims=checked.result.claims,
        census=census.result,
        stability=Stability(with_entries(checked.result.casts, traced.chains), traced.trails),
    )


def findings_of(checked: Checked, allocations: list[Judgement]) -> list[Finding]:
    """What every check finds, without fingerprints or waivers."""
    return [*checked.findings, *(finding for each in allocations for finding in each.findings)]


def _link(project: Project) -> tuple[_Traced, list[Binding], list[Coverage]]:
    plan, linker = project.plan, project.linker
    traced = project.remember(f"chains {plan.settings.entries} {plan.optional_entries}", _Traced, _trace_all)
    coverage = project.index.coverage(linker.natives.table.gaps) + linker.registries.coverage()
    return traced, linker.bindings(), sorted(coverage)


def _trace_all(project: Project) -> _Traced:
    linker = project.linker
    entries, untraced = choose_entries(linker)
    chains = [trace(linker, name, entry) for name, entry in entries]
    for chain in chains:
        if chain.entry in project.plan.settings.entries:
            keep_trace(project, chain)
    return _Traced(chains, untraced, anchor_requirements(project), tell(linker), overflow_trails(linker))
