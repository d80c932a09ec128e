"""Ask which public APIs some targets, or a change, can affect."""

from collections.abc import Sequence

from valhalla_audit.impact.spread import measure
from valhalla_audit.impact.targets import Targets
from valhalla_audit.model.impact import Impact
from valhalla_audit.pipeline.project import Project
from valhalla_audit.source.changes import Changes


def run_impact(project: Project, given: Sequence[str] = (), base: Project | None = None) -> Impact:
    """With a `base`, the lines that differ from it are targets too."""
    changes = base and Changes(base.snapshot, project.snapshot)
    if not given and not (changes and (changes.touched or changes.lost or changes.others)):
        return Impact()
    targets = Targets(project.graph)
    for each in given:
        targets.add(each)
    if base:
        targets.add_change(base.index)
    return measure(targets)
