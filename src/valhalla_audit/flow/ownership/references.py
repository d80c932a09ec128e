"""The references whose fate can be told without following a path."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.flow.graph import evaluated
from valhalla_audit.flow.ownership.sites import AllocationSite
from valhalla_audit.flow.paths.analysis import Analysis
from valhalla_audit.flow.sources import local_of, sources_of
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.lifecycle import Allocation, Fate

MAX_CALL_DEPTH = 4  # a callee at this depth is not read, and may store what it is given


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
    if stored := stored_before(analysis, site, row, depth=0):
        return stored
    is_fetched = any(isinstance(each, ir.Call | ir.Index) for each in ir.walk(operand))
    if is_fetched and any(isinstance(each, ir.Evaluate) and each.expression is node for each in site.reading.nodes):
        return concluded("unknown", f"what holds `{name}` cannot be followed")
    return None


def _is_pointer(local: ir.Declare | None) -> bool:
    """Whether a local is a plain pointer, and not an object that may own what it is given."""
    return local is not None and ("*" in local.type or "auto" in local.type)


def stored_before(
    analysis: Analysis, site: AllocationSite, row: Allocation, depth: int = MAX_CALL_DEPTH
) -> Allocation | None:
    """`row` as unknown, where the object may be stored or stolen first, and the reference only then taken for that.

    `depth` says how far the functions of the tree that are given the object are read.
    """
    call, allocator = site.nodes[0], site.allocator
    if allocator is None or allocator.acquires is None or not isinstance(call, ir.Call):
        return None
    name = spell(ir.bare(call.arguments[allocator.acquires]))
    routine = analysis.routine(site.reading, site.closure)
    here = routine.points_with(site.nodes)
    for point in sorted(routine.graph.leading_to(here), key=lambda each: -each.number):
        code = evaluated(point) if point.number < here[0].number else None
        for node in ir.walk(code) if code and name.rpartition(">")[2] in routine.words[point.number] else ():
            if name in (spell(ir.bare(each)) for each in _stored_by(analysis, site.reading, node, depth)):
                step = Step(row.path, node.line, f"`{name}` is put away here, and only then does its count go up")
                return structs.replace(row, verdict="unknown", steps=(step,))
    return None


def _stored_by(analysis: Analysis, reading: Reading, node: ir.Node, depth: int) -> Sequence[ir.Expression]:
    """The operands that one node may store, or give to a function that steals."""
    if isinstance(node, ir.Assign) and not _is_pointer(local_of(node.target)):
        return node.value.target if isinstance(node.value, ir.Assign) else node.value, node.value
    if isinstance(node, ir.Initialise) or (isinstance(node, ir.Declare) and not _is_pointer(node)):
        return node.arguments or ()
    if depth and isinstance(node, ir.New | ir.Braces | ir.Designated):
        return (
            node.arguments if isinstance(node, ir.New) else node.items if isinstance(node, ir.Braces) else [node.value]
        )
    if not isinstance(node, ir.Call):
        return ()
    if table := analysis.outside.releasers.of(reading, node):
        return node.arguments[table.argument :] if table.later or table.replaces else ()
    if analysis.outside.is_listed(ir.called_name(node)):
        return ()
    callees = analysis.definitions(reading, node)
    if not callees:
        return node.arguments
    borrowed = [_only_borrowed(analysis, each, depth) for each in callees] if depth else []
    return [each for position, each in enumerate(node.arguments) if any(position not in known for known in borrowed)]


@memoised("fact", frozenset())
def _only_borrowed(analysis: Analysis, function: Function, depth: int) -> frozenset[int]:
    """The positions of the parameters that a function neither stores nor returns."""
    reading = analysis.cpp.reading(function)
    if depth == 1 or not reading.body.whole:
        return frozenset()
    sources = sources_of(analysis, reading)
    stored = [each for node in reading.nodes for each in _stored_by(analysis, reading, node, depth - 1)]
    escaping = set(map(local_of, sources.of([*stored, *sources.results])))
    return frozenset(position for position, each in enumerate(reading.body.parameters) if each not in escaping)
