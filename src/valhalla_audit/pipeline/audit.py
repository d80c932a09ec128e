"""Run every stage of an audit."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from msgspec import Struct, structs

from valhalla_audit.census.count import take_census
from valhalla_audit.chains.search import trace
from valhalla_audit.checks.numerics.kernels import kernel_numerics
from valhalla_audit.checks.numerics.overflow import overflow_trails
from valhalla_audit.checks.runner import Checked
from valhalla_audit.checks.waivers import conclude, read_waivers
from valhalla_audit.flow.survey import Survey
from valhalla_audit.graph.calls import CallGraph
from valhalla_audit.graph.joining import JoinedCalls
from valhalla_audit.graph.reach import Reaching
from valhalla_audit.link.builds.dependencies import dependencies
from valhalla_audit.link.builds.survey import check_stated
from valhalla_audit.link.frames import Frame
from valhalla_audit.link.registries.fusion import rewrites
from valhalla_audit.link.registries.mapping import operator_mapping
from valhalla_audit.model.anchors import Place
from valhalla_audit.model.chain import Chain
from valhalla_audit.model.findings import Finding
from valhalla_audit.model.lifecycle import Episode, Lifecycle
from valhalla_audit.model.mounts import Crossing, Mounted, prefix_of
from valhalla_audit.model.reach import Reach
from valhalla_audit.model.requirements import Anchored
from valhalla_audit.model.result import Result
from valhalla_audit.model.stability import NarrowingCast, OverflowTrail, Stability
from valhalla_audit.pipeline.beside import Job, side_by_side
from valhalla_audit.pipeline.entries import default_entries, planned_entries
from valhalla_audit.pipeline.project import Project
from valhalla_audit.pipeline.requirements import anchor_requirements, episodes_of, with_commits
from valhalla_audit.pipeline.stability import with_entries

Cited = TypeVar("Cited", Finding, NarrowingCast)


class _Reached(Struct):
    """What comes of asking where every public API leads."""

    reach: Reach | None = None
    apis_at: dict[Place, tuple[tuple[str, ...], int]] = {}
    chains: list[Chain] = []  # of the default entries
    untraced: int = 0
    crossings: list[Crossing] = []


def run_audit(project: Project) -> Result:
    """The stages that are sharded by file come first, each on all cores. The rest run side by side."""
    index, plan, linker = project.index, project.plan, project.linker
    check_stated(index, plan)
    for each in (project, *project.mounts.values()):
        _ = each.linker
        each.index.derived.read_tables()
    mounts = [_mounted(name, each) for name, each in project.mounts.items()]
    entries = planned_entries(project.graph)
    for _, entry in entries if not project.graph.is_built else ():
        entry()  # a name that means nothing ends the audit now, and not after the long work
    calls = project.graph.calls_for_reach() if not plan.quick else None if entries else project.graph.calls_of_apis()
    allocations, checked = project.allocations, project.checked
    kernels = kernel_numerics(linker, project.inspection.numerics.hazards)
    findings = conclude(findings_of(checked, project.surveyed), read_waivers(index, plan))
    places = [Place(each.path, each.line) for each in findings] + [
        Place(each.path, each.line) for each in checked.casts
    ]
    reached = Job(lambda: _reach(project, calls, places, not entries) if calls else _Reached())
    required = Job(lambda: _required(project))
    planned = Job(lambda: [_chain(project, name, name, entry) for name, entry in entries])
    trails = Job(lambda: index.remember("overflow", list[OverflowTrail], lambda: overflow_trails(linker)))
    census = Job(lambda: take_census(index, plan.settings))
    operators = Job(lambda: (operator_mapping(linker.registries), rewrites(linker.registries)))
    bindings = Job(linker.bindings)
    side_by_side(index, required, reached, planned, trails, census, operators, bindings)
    chains, revision = planned.result + reached.result.chains, project.snapshot.revision
    apis_at = reached.result.apis_at
    return Result(
        revision=revision,
        coverage=sorted(index.coverage(linker.natives.table.gaps) + linker.registries.coverage()),
        bindings=bindings.result,
        operators=operators.result[0],
        rewrites=operators.result[1],
        dependencies=dependencies(project.snapshot),
        requirements=with_commits(required.result[0], revision),
        chains=chains,
        untraced=reached.result.untraced,
        lifecycle=Lifecycle(allocations=[each.row for each in allocations], episodes=required.result[1]),
        findings=[_with_apis(each, apis_at) for each in findings],
        options=checked.options,
        claims=checked.claims,
        census=census.result,
        stability=Stability(
            [_with_apis(c, apis_at) for c in with_entries(checked.casts, chains)], trails.result, kernels
        ),
        reach=reached.result.reach,
        mounts=mounts,
        crossings=reached.result.crossings,
    )


def _mounted(name: str, project: Project) -> Mounted:
    rows = sorted(project.index.coverage() + project.linker.registries.coverage())
    return Mounted(name, project.snapshot.revision, [structs.replace(r, path=prefix_of(name) + r.path) for r in rows])


def findings_of(checked: Checked, surveyed: Survey) -> list[Finding]:
    """What every check finds, without fingerprints or waivers."""
    return [*checked.findings, *surveyed.findings, *(found for each in surveyed.judgements for found in each.findings)]


def _reach(project: Project, calls: CallGraph, places: list[Place], chooses_entries: bool) -> _Reached:
    places = [] if project.plan.quick else list(dict.fromkeys(places))
    reaching = Reaching(project.graph, calls, places)
    entries, untraced = default_entries(project.graph, reaching) if chooses_entries else ([], 0)
    numbers = {api.name: api.number for api in calls.apis}
    reach = None if project.plan.quick else reaching.reach()
    chains = [_chain(project, f"{name} {numbers.get(name)}", name, entry) for name, entry in entries]
    crossings = calls.crossings(reaching.kernels.numbers) if reach and isinstance(calls, JoinedCalls) else []
    return _Reached(reach, {place: reaching.apis_at(place) for place in places}, chains, untraced, crossings)


def _required(project: Project) -> tuple[list[Anchored], list[Episode]]:
    """A requirement may ask for a subject's episodes, so the two are worked out in one process."""
    name = f"requirements{project.graph.key}"
    return project.index.remember(name, list[Anchored], lambda: anchor_requirements(project)), episodes_of(project)


def _chain(project: Project, key: str, name: str, entry: Callable[[], Frame]) -> Chain:
    chain: Chain = project.index.remember(
        f"chain {key}{project.graph.key}", Chain, lambda: trace(project.graph, name, entry())
    )
    return chain


def _with_apis(cited: Cited, apis_at: Mapping[Place, tuple[tuple[str, ...], int]]) -> Cited:
    names, count = apis_at.get(Place(cited.path, cited.line), ((), 0))
    return structs.replace(cited, apis=names, api_count=count)
