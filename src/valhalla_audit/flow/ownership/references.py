"""The references whose fate can be told without following a path."""

from __future__ import annotations

from msgspec import structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.flow.graph import evaluated
from valhalla_audit.flow.ownership.sites import AllocationSite
from valhalla_audit.flow.paths.analysis import Analysis
from valhalla_audit.flow.sources import local_of, sources_of
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.lifecycle import Allocation, Fate


def at_a_glance(analysis: Analysis, site: AllocationSite, row: Allocation) -> Allocation | None:
    """`row` with its verdict, for a reference that is returned at once, or is taken for a place that has the object."""
    node, allocator = site.nodes[0], site.allocator
    if allocator is None or allocator.family not in analysis.outside.counted or not isinstance(node, ir.Call):
        return None

    def concluded(verdict: Fate, note: str, line: int = row.line, owner: str = "") -> Allocation:
        return structs.replace(row, verdict=verdict, owner=owner, steps=(Step(row.path, line, note),))

    if allocator.out is None and node in map(ir.bare, sources_of(analysis, site.reading).results):
        return concluded("returned", "it is returned at once")
    if allocator.acquires is None:
        return None
    operand = ir.bare(node.arguments[allocator.acquires])
    name = spell(operand)
    is_static = isinstance(operand, ir.Unary) and operand.op == "&" and not local_of(operand.operand)
    if is_static or name in analysis.outside.singletons:
        return concluded("owned", f"`{name}` is never freed", owner=name)
    if earlier := _put_away(analysis, site, name):
        return concluded("unknown", f"`{name}` is put away here, and only then does its count go up", earlier.line)
    is_fetched = any(isinstance(each, ir.Call | ir.Index) for each in ir.walk(operand))
    if is_fetched and any(isinstance(each, ir.Evaluate) and each.expression is node for each in site.reading.nodes):
        return concluded("unknown", f"what holds `{name}` cannot be followed")
    return None


def _is_pointer(local: ir.Declare | None) -> bool:
    """Not a field, nor an object that may own what it is given."""
    return local is not None and ("*" in local.type or "auto" in local.type)


def _put_away(analysis: Analysis, site: AllocationSite, name: str) -> ir.Node | None:
    """Code may store an object, or give it to a function that steals, and only then take the reference for that."""
    routine = analysis.routine(site.reading, site.closure)
    here = routine.points_with(site.nodes)
    for point in sorted(routine.graph.leading_to(here), key=lambda each: -each.number):
        code = evaluated(point) if point.number < here[0].number else None
        for node in ir.walk(code) if code and name.rpartition(">")[2] in routine.words[point.number] else ():
            given: tuple[ir.Expression, ...] = ()
            if isinstance(node, ir.Assign) and not _is_pointer(local_of(node.target)):
                given = (node.value.target if isinstance(node.value, ir.Assign) else node.value, node.value)
            elif isinstance(node, ir.Call) and (table := analysis.outside.releasers.of(site.reading, node)):
                given = node.arguments[table.argument :] if table.later or table.replaces else ()
            elif isinstance(node, ir.Initialise) or (isinstance(node, ir.Declare) and not _is_pointer(node)):
                given = node.arguments or ()
            elif isinstance(node, ir.Call) and not analysis.outside.is_listed(ir.called_name(node)):
                given = () if analysis.definitions(site.reading, node) else node.arguments
            if name in (spell(ir.bare(each)) for each in given):
                return node
    return None
