"""Static registration: the arguments that the initialisers of globals pass to a function while a program starts.

static Registrar entry("relu", RunRelu);
"""

from __future__ import annotations

from collections.abc import Iterator

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function, Trait, Variable
from valhalla_audit.facts.cpp.spelling import parameters, type_name
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp import words
from valhalla_audit.link.cpp.reading import Reader, Reading
from valhalla_audit.link.cpp.types import Where

MAX_ENTRIES = 500  # uses of the macros that lead to one function
_MAX_FILES = 40  # that name the function; one that more do is no registrar


@memoised("fact", [])
def registered(cpp: Reader, function: Function, position: int) -> list[tuple[Reading, ir.Expression]]:
    """The arguments in one position that the initialisers of variables give, written out or made by macros."""
    name, paths = function.name, cpp.catalogue.mentioning(function.name)
    if len(paths) > _MAX_FILES:
        return []
    macros = words.with_macros(cpp, [each.name for each in words.macros_spelling(cpp, name, False)])
    uses = [use for macro in macros for use in cpp.catalogue.uses(macro)]
    files = [cpp.index.cpp(path) for path in paths]
    files += map(cpp.bodies.generated, uses) if len(uses) <= MAX_ENTRIES else ()
    variables = cpp.catalogue.active([each for facts in files for each in facts.variables if each.value])
    found = [given for each in variables for given in _given(cpp, each, function, position)]
    # `Registrar entry(run);` reads as the declaration of a function.
    for each in (each for facts in files for each in facts.functions if not each.body and not each.has(Trait.MEMBER)):
        listed = parameters(each.parameters) if type_name(each.returns).last.name == name else ()
        for given in (given for given in listed[position : position + 1] if not given.name):
            reading = cpp.read_text(f"return {given.type};", Where(each.path, each.scope), each.line)
            found += ((reading, node.value) for node in reading.nodes if isinstance(node, ir.Return) and node.value)
    return found


def _given(
    cpp: Reader, variable: Variable, function: Function, position: int
) -> Iterator[tuple[Reading, ir.Expression]]:
    is_built = type_name(variable.type).last.name == function.name
    if not is_built and not cpp.bodies.mentions(variable, function.name):
        return
    reading = cpp.reading(variable)
    if is_built and isinstance(value := reading.body.value, ir.Braces):
        owner = cpp.names.owner(function)
        if owner and reading.type(variable.type).cls is owner.cls:
            yield from ((reading, each) for each in value.items[position : position + 1])
    for call in reading.nodes:
        if not isinstance(call, ir.Call) or ir.called_name(call) != function.name:
            continue
        if any(function in cpp.definitions.of(each) for each in reading.select(call).functions):
            yield from ((reading, each) for each in call.arguments[position : position + 1])
