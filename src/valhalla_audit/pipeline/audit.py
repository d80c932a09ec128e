"""Run every stage of an audit."""

from msgspec import Struct

from valhalla_audit.census.count import take_census
from valhalla_audit.chains.search import trace
from valhalla_audit.checks.numerics.overflow import overflow_trails
from valhalla_audit.checks.waivers import conclude, read_waivers
from valhalla_audit.flow.ownership.stories import tell
from valhalla_audit.link.registries.mapping import operator_mapping
from valhalla_audit.model.bindings import Binding
from valhalla_audit.model.chain import Chain
from valhalla_audit.model.coverage import Coverage
from valhalla_audit.model.findings import Finding
from valhalla_audit.model.lifecycle import Episode, Lifecycle
from valhalla_audit.model.operators import Registration
from valhalla_audit.model.result import Result
from valhalla_audit.model.stability import OverflowTrail, Stability
from valhalla_audit.pipeline.beside import beside
from valhalla_audit.pipeline.entries import choose_entries
from valhalla_audit.pipeline.project import Project
from valhalla_audit.pipeline.requirements import anchor_requirements
from valhalla_audit.pipeline.stability import with_entries
from valhalla_audit.pipeline.trace import keep_trace


class _Linked(Struct):
    """What follows from the linker alone."""

    bindings: list[Binding]
    operators: list[Registration]
    schemas: list[Coverage]
    chains: list[Chain]
    untraced: int
    episodes: list[Episode]
    trails: list[OverflowTrail]


def run_audit(project: Project) -> Result:
    """The allocations, the chains and the rules each get resolvers of their own, so their order makes no difference."""
    index, plan = project.index, project.plan
    with beside(index, lambda: project.afresh().allocations) as judged:
        entries = plan.settings.entries, plan.optional_entries
        linked = index.remember(f"linked {entries}", _Linked, lambda: _link(project))
        requirements = anchor_requirements(project)
        checks = project.afresh()
        checked, casts = checks.checked, checks.inspection.numerics.casts
        census, revision = take_census(index, plan.settings), project.snapshot.revision
        checks.allocations = judged()
    return Result(
        revision=revision,
        coverage=sorted(index.coverage() + linked.schemas),
        bindings=linked.bindings,
        operators=linked.operators,
        requirements=requirements,
        chains=linked.chains,
        untraced=linked.untraced,
        lifecycle=Lifecycle(allocations=[each.row for each in checks.allocations], episodes=linked.episodes),
        findings=conclude(findings_of(checks), read_waivers(index, plan)),
        options=checked.options,
        claims=checked.claims,
        census=census,
        stability=Stability(with_entries(casts, linked.chains), linked.trails),
    )


def findings_of(project: Project) -> list[Finding]:
    """What every check finds, without fingerprints or waivers."""
    return [*project.checked.findings, *(finding for each in project.allocations for finding in each.findings)]


def _link(project: Project) -> _Linked:
    linker = project.linker
    bindings, operators = linker.bindings(), operator_mapping(linker.registries)
    entries, untraced = choose_entries(linker)
    chains = [trace(linker, name, entry) for name, entry in entries]
    for chain in chains:
        if chain.entry in project.plan.settings.entries:
            keep_trace(project, chain)
    schemas = list(linker.registries.coverage())
    return _Linked(bindings, operators, schemas, chains, untraced, tell(linker), overflow_trails(linker))
