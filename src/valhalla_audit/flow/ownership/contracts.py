"""What a call gives its caller to release: by the templates, by a format string, or by the body of the callee."""

from __future__ import annotations

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.flow import cpython
from valhalla_audit.flow.ownership.formats import format_of, units
from valhalla_audit.flow.ownership.query import Origin, query_from
from valhalla_audit.flow.ownership.state import LIVE, BlockState, is_local
from valhalla_audit.flow.paths.analysis import Analysis
from valhalla_audit.flow.paths.values import Held
from valhalla_audit.flow.sources import is_null, local_of, sources_of
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.templates.allocators import Allocator

MAX_WRAPPERS = 3  # deep, down to the call that makes a reference

_PARSED = {"s*": cpython.BUFFER, "y*": cpython.BUFFER, "z*": cpython.BUFFER, "w*": cpython.BUFFER}
_PARSED |= {"es": cpython.MEMORY, "et": cpython.MEMORY}
_NEW_REFERENCE = Allocator(family=cpython.REFERENCE, names=(), shared=True)


def allocators_at(analysis: Analysis, reading: Reading, call: ir.Call, levels: int = MAX_WRAPPERS) -> list[Allocator]:
    """One for each thing that the call allocates. Those that no template lists have no names."""
    outside, given = analysis.outside, call.arguments
    if listed := outside.allocators.of(reading, call):
        return [listed] if all(at is None or at < len(given) for at in (listed.out, listed.acquires)) else []
    table = format_of(analysis, reading, call) if len(given) > 2 and _may_have_format(analysis, reading, call) else None
    if table and table.style == "parse":
        described = dict(units(reading, call, table))
        found = [(at, _parsed(analysis, given[at - 1], unit, described.get(at + 1))) for at, unit in described.items()]
        return [Allocator(family=family, names=(), out=at, status=1, shared=True) for at, family in found if family]
    is_named = levels and isinstance(call.callee, ir.Name | ir.Member) and not outside.is_listed(ir.called_name(call))
    declared = reading.select(call).functions if is_named and _uses_objects(analysis, reading.body.path) else ()
    defined = analysis.definitions(reading, call) if declared and "*" in declared[0].returns else ()
    return [_NEW_REFERENCE] if defined and all(_gives_reference(analysis, each, levels - 1) for each in defined) else []


def _may_have_format(analysis: Analysis, reading: Reading, call: ir.Call) -> bool:
    return ir.called_name(call) in analysis.outside.formats.named or _uses_objects(analysis, reading.body.path)


@memoised("fact", False)
def _uses_objects(analysis: Analysis, path: str) -> bool:
    return cpython.OBJECT.encode() in analysis.cpp.index.snapshot.text(path)


def _parsed(analysis: Analysis, before: ir.Expression, unit: str | None, following: str | None) -> str:
    """The family of what a unit allocates. `es#` may instead fill a buffer that it is given."""
    if unit == "O&" and isinstance(converter := ir.bare(before), ir.Name):
        return next((each.family for _, each in analysis.outside.allocators.named.get(converter.last, ())), "")
    return _PARSED.get(unit or "", "") if following != "#" else ""


@memoised("fact", False)
def _gives_reference(analysis: Analysis, function: Function, levels: int) -> bool:
    """Whether a function returns a new reference: it does on some path, and on none does it return a borrowed one.

    One that gives nothing but `None` and its kin does not count, since those are never freed.
    """
    reading = analysis.cpp.reading(function)
    if not _uses_objects(analysis, function.path) or not reading.body.whole:
        return False
    sources = sources_of(analysis, reading)
    origins = sources.of(sources.results)
    taking = {
        spell(ir.bare(call.arguments[table.acquires])): call
        for call in sources.calls
        if (table := analysis.outside.allocators.of(reading, call))
        if table.acquires is not None and table.acquires < len(call.arguments)
    }
    is_counted = any(spell(each) in taking for each in origins)
    is_new = any(spell(each) in taking.keys() - analysis.outside.singletons for each in origins)
    for node in origins:
        made = allocators_at(analysis, reading, node, levels) if isinstance(node, ir.Call) else []
        if isinstance(node, ir.Call) and made and made[0].family == cpython.REFERENCE and made[0].out is None:
            if node not in map(ir.bare, sources.results) and not _is_passed_on(analysis, reading, node, made[0]):
                return False
            is_new = True
        elif not is_counted and _is_borrowed(analysis, reading, node):
            return False
    return is_new


def _is_borrowed(analysis: Analysis, reading: Reading, node: ir.Expression) -> bool:
    if isinstance(node, ir.Call):
        return analysis.outside.accessors.of(reading, node) is not None
    local = local_of(node)
    return (
        local.parameter is not None or local.static
        if local
        else not is_null(node) and not isinstance(node, ir.Unevaluated)
    )


def _is_passed_on(analysis: Analysis, reading: Reading, call: ir.Call, allocator: Allocator) -> bool:
    """Whether a new reference is still the function's own wherever it is returned, and not one that it keeps."""
    routine = analysis.routine(reading)
    for is_coarse in (True, False):
        query = query_from(analysis, allocator.family, (call,), Origin("allocation", allocator), is_coarse)
        paths = analysis.explore(routine, BlockState(), query, routine.points_with([call]))
        returning = (each.state for each in paths.outcomes if each.state.cells.get(routine.result) is Held.BLOCK)
        if all(s.phase == LIVE and s.count >= sum(not is_local(at) for at in s.holders()) for s in returning):
            return True
    return False
