"""The values that a call is given, defaults included."""

from collections.abc import Sequence

from valhalla_audit.checks.inspection import CallSite, Inspection
from valhalla_audit.checks.possible_values import PossibleValue, values_of
from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.facts.cpp.spelling import parameters
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.model.patterns import Patterns
from valhalla_audit.templates.rules import Scalar


def argument_values(call: CallSite, position: int, inspection: Inspection) -> list[PossibleValue]:
    """What a call is given at a position, or else what its declaration supplies. Empty when there is neither."""
    use = call.use
    if position < len(use.arguments):
        return values_of(inspection, use.reading, use.arguments[position], use.last)
    for function in use.declarations:
        if isinstance(function, Function) and (default := default_of(function, position, inspection)):
            return values_of(inspection, *default)
    return []


def default_of(function: Function, position: int, inspection: Inspection) -> tuple[Reading, ir.Expression] | None:
    """The default value of a function's parameter, with the reading to evaluate it in."""
    cpp = inspection.cpp
    declared = cpp.definitions.declaration(function)
    for parameter in parameters(declared.parameters)[position : position + 1]:
        # The facts spell `= {}` as `= 0`, which is its value only for a number or a pointer.
        of = cpp.names.type(parameter.type, cpp.names.where(declared))
        is_object = of.kind in ("class", "dependent") or standard.is_standard(of)
        if parameter.default and not (parameter.default in ("0", "{}") and is_object and not of.pointers):
            rows = range(declared.line, declared.end_line + 1)
            line = next((row for row in rows if parameter.name in cpp.words_on(declared.path, row)), declared.line)
            reading = cpp.read_text(f"return {parameter.default};", cpp.names.where(declared), line)
            return next(((reading, n.value) for n in reading.nodes if isinstance(n, ir.Return) and n.value), None)
    return None


def is_among(value: PossibleValue, listed: Sequence[Scalar]) -> bool | None:
    """Whether a value is in a rule's list; None when a name meets a bare number.

    A string in the list is a constant's name, or a string's text.
    """
    words = [each for each in listed if isinstance(each, str)]
    if value.constant in listed or any(map(Patterns(words).matches, value.names)):
        return True
    decides_words = not words or bool(value.names) or isinstance(value.constant, str)
    decides_numbers = len(words) == len(listed) or value.constant is not None
    return False if decides_words and decides_numbers else None
