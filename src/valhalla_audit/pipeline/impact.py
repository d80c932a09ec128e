"""Ask which public APIs some targets, or a change, can affect."""

from collections.abc import Sequence

from valhalla_audit.impact.spread import measure
from valhalla_audit.impact.targets import Targets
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
    targets = Targets(graph, graph.calls if given else graph.calls_for_reach(paths))
    for each in given:
        targets.add(each)
    if base and changes:
        targets.add_change(base.index, changes, paths)
    return measure(targets)
