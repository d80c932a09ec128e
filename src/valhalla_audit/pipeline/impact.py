"""Ask which public APIs some targets, or a change, can affect."""

from collections.abc import Sequence

from valhalla_audit.graph.joined import JoinedGraph
from valhalla_audit.graph.joining import JoinedCalls
from valhalla_audit.impact.mounted import MountedTargets
from valhalla_audit.impact.spread import measure
from valhalla_audit.impact.targets import ImpactTargets
from valhalla_audit.model.impact import Impact
from valhalla_audit.pipeline.project import Project
from valhalla_audit.source.changes import Changes
from valhalla_audit.source.selection import kind_of


def run_impact(
    project: Project, given: Sequence[str] = (), base: Project | None = None, with_python: bool = True
) -> Impact:
    """With a `base`, the lines that differ from it are targets too; those of Python only `with_python`."""
    changes = Changes(base.snapshot, project.snapshot) if base else None
    paths = [*changes.touched, *changes.lost, *changes.others] if changes else []
    paths = [path for path in paths if with_python or (kind_of(path) not in ("python", "stub"))]
    if not given and not paths:
        return Impact()
    graph = project.graph
    calls = graph.calls if given else graph.calls_for_reach(paths)
    trees = MountedTargets(graph, calls) if isinstance(graph, JoinedGraph) and isinstance(calls, JoinedCalls) else None
    own = trees.own if trees else ImpactTargets(graph, calls)
    for each in given:
        (trees or own).add(each)
    if base and changes:
        own.add_change(base.index, changes, paths)
    return measure(trees.seeds(), trees.mentions()) if trees else measure(own.seeds, {"": own.mentions})
