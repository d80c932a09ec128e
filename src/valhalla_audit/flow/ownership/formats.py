"""What CPython's format strings say of the arguments after them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.facts.cpp.spelling import parameters
from valhalla_audit.flow.paths.analysis import Analysis
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp.constants import constant
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.words import any_of, spells
from valhalla_audit.templates.allocators import Format

_UNIT = re.compile(r"e[st]#?|O[!&]|[A-Za-z][#*]?")
_NAME_OR_MESSAGE = re.compile(r"[:;].*", re.DOTALL)
_UNKNOWN_PIECE = "\ufffd"


def format_of(analysis: Analysis, reading: Reading, call: ir.Call) -> Format | None:
    """How a call's format string is read: by a template's table, or by that of the function which it wraps."""
    if listed := analysis.outside.formats.of(reading, call):
        return listed if listed.first is not None else None
    if not any(isinstance(each, ir.Constant) and each.kind == "string" for each in call.arguments):
        return None
    declared = reading.select(call).functions
    is_variadic = bool(declared) and declared[0].parameters.endswith("...)")
    return (
        next((_passed_on(analysis, each) for each in analysis.definitions(reading, call)), None)
        if is_variadic
        else None
    )


@memoised("fact", None)
def _passed_on(analysis: Analysis, function: Function) -> Format | None:
    formats = analysis.outside.formats
    if not spells(analysis.cpp, function, any_of(*formats.named)):
        return None
    reading = analysis.cpp.reading(function)
    for call in (node for node in reading.nodes if isinstance(node, ir.Call)):
        table = formats.of(reading, call)
        given = call.arguments[table.argument :] if table and table.first is None else ()
        if (
            table
            and given
            and isinstance(given[0], ir.Name)
            and given[0].local
            and given[0].local.parameter is not None
        ):
            first = len(parameters(function.parameters)) - 1
            return Format(names=(), style=table.style, argument=given[0].local.parameter, first=first)
    return None


def units(reading: Reading, call: ir.Call, table: Format) -> Iterator[tuple[int, str | None]]:
    """Each described argument's position, with its unit; None where the format cannot be read.

    The unit of `O!`, `O&`, `es` and `et` goes with the second of their arguments, and a length's unit is `#`.
    """
    given = call.arguments
    node = given[table.argument] if table.argument < len(given) else None
    text = node.value if isinstance(node, ir.Constant) and node.kind == "string" else node and constant(reading, node)
    known = text.partition(_UNKNOWN_PIECE)[0] if isinstance(text, str) else ""
    found: list[str] = []
    for unit in _UNIT.findall(_NAME_OR_MESSAGE.sub("", known) if table.style == "parse" else known):
        found += [""] * (unit[:2] in ("O!", "O&", "es", "et")) + [unit.rstrip("#")] + ["#"] * unit.endswith("#")
    for number, position in enumerate(range(table.first or 0, len(given))):
        yield position, found[number] if number < len(found) else None
