"""The borrowed references that a function may drop, give away, store or return."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.flow.cpython import OBJECT, REFERENCE, is_called_by_python
from valhalla_audit.flow.ownership.formats import format_of, units
from valhalla_audit.flow.paths.analysis import Analysis
from valhalla_audit.flow.paths.values import Location
from valhalla_audit.flow.sources import local_of, sources_of
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.templates.allocators import Allocator

_OBJECT_UNITS = ("O", "O!", "S", "U", "Y")


class Borrowed(Struct, frozen=True):
    """A borrowed reference: in `holder` from the start, or given by the call in `nodes` as `allocator` says."""

    name: str
    holder: Location = ()
    nodes: tuple[ir.Expression, ...] = ()
    allocator: Allocator | None = None


def loans_in(analysis: Analysis, function: Function) -> Iterator[Borrowed]:
    if OBJECT.encode() not in analysis.cpp.index.snapshot.text(function.path):
        return
    reading, outside = analysis.cpp.reading(function), analysis.outside
    sources = sources_of(analysis, reading)
    given_up = [each for call in sources.calls for each in _given_up(analysis, reading, call)]
    leaving = sources.of([*given_up, *(sources.results if "*" in function.returns else ())])
    for name in sorted({each.text for each in leaving if isinstance(each, ir.Name)} & outside.singletons):
        yield Borrowed(name, (name,))
    origins = list(dict.fromkeys(leaving + sources.of(sources.stored)))
    locals_ = dict.fromkeys(filter(None, map(local_of, origins)))
    for local in locals_:
        if local.parameter is not None and "*" in local.type and "void" not in local.type:
            is_object = OBJECT in local.type or local.parameter == 0
            if is_object and "Type" not in local.type and is_called_by_python(analysis, function):
                yield Borrowed(local.name, (local,))
    for call in sources.calls:
        accessor = outside.accessors.of(reading, call) if call in origins else None
        if accessor and accessor.family == REFERENCE and not _is_moved(analysis, reading, call):
            yield Borrowed(spell(call, 2), (), (call,), Allocator(family=REFERENCE, names=()))
        table = format_of(analysis, reading, call)
        for position, unit in units(reading, call, table) if table and table.style == "parse" else ():
            address = ir.bare(call.arguments[position])
            if unit in _OBJECT_UNITS and isinstance(address, ir.Unary) and local_of(address.operand) in locals_:
                allocator = Allocator(family=REFERENCE, names=(), out=position, status=1)
                yield Borrowed(spell(address.operand), (), (call,), allocator)


def _given_up(analysis: Analysis, reading: Reading, call: ir.Call) -> list[ir.Expression]:
    """The arguments whose references a call drops or steals."""
    releaser, table = analysis.outside.releasers.of(reading, call), format_of(analysis, reading, call)
    positions = [at for at, unit in units(reading, call, table) if unit == "N"] if table else []
    if releaser and releaser.family == REFERENCE and not releaser.destroys:
        positions += (releaser.argument, *releaser.others)
    return [call.arguments[at] for at in positions if at < len(call.arguments)]


def _is_moved(analysis: Analysis, reading: Reading, call: ir.Call) -> bool:
    """Whether the function fills that container's slots itself, or counts up an item that it fetches again."""
    outside, name = analysis.outside, ir.called_name(call)
    for other in (each for each in sources_of(analysis, reading).calls if each.arguments):
        first = ir.bare(other.arguments[0])
        releaser, allocator = outside.releasers.of(reading, other), outside.allocators.of(reading, other)
        if releaser and releaser.later and call.arguments and spell(first) == spell(ir.bare(call.arguments[0])):
            return True
        is_fetched = isinstance(first, ir.Call) and (
            ir.called_name(first) == name or outside.accessors.of(reading, first)
        )
        if allocator and allocator.acquires is not None and is_fetched:
            return True
    return False
