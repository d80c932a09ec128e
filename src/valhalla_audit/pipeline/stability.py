"""The evidence on numerical stability."""

from collections import defaultdict

from msgspec import structs

from valhalla_audit.checks.numerics.overflow import overflow_trails
from valhalla_audit.model.chain import Chain
from valhalla_audit.model.stability import Stability
from valhalla_audit.pipeline.project import Project


def stability_of(project: Project, chains: list[Chain]) -> Stability:
    entries = defaultdict(list)
    for chain in chains:
        for place in dict.fromkeys((node.path, node.line) for node in chain.nodes):
            entries[place].append(chain.entry)
    casts = [
        structs.replace(cast, entries=tuple(entries[cast.path, cast.function_line]))
        for cast in project.inspection.numerics.casts
    ]
    return Stability(casts, overflow_trails(project.linker))
