"""What a generic lambda is called with: by its own function, or by the one that it is handed to."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.link.cpp.typed_body import TypedBody
from valhalla_audit.link.cpp.types import DEPENDENT, Type

MAX_HANDOVERS = 2


def parameter_type(reading: TypedBody, parameter: ir.Declare) -> Type:
    """The type of a lambda's `auto` parameter: the class that every call gives it, or else `DEPENDENT`.

    Template arguments on which the calls differ are dropped.
    """
    owner = next((each for each in reading.lambdas if parameter in each.parameters), None)
    given = set(argument_types(reading, owner, parameter.parameter or 0)) if owner else set()
    known = [each for each in given if each and each.cls]
    if len(known) < len(given) or len({(each.cls, each.pointers) for each in known}) != 1:
        return DEPENDENT
    return structs.replace(known[0], exact=False, const=False, arguments=() if known[1:] else known[0].arguments)


def argument_types(reading: TypedBody, function: ir.Lambda, position: int) -> Iterator[Type | None]:
    """The type that each call gives one parameter of a lambda; None for an unseen call or an unknown type."""
    holder = next((each for each in reading.nodes if type(each) is ir.Declare and each.value is function), None)
    return _given(reading, holder or function, position, MAX_HANDOVERS)


def _given(reading: TypedBody, held: ir.Node, position: int, handovers: int) -> Iterator[Type | None]:
    def is_it(node: ir.Expression) -> bool:
        if type(node) is ir.Call and len(node.arguments) == 1 and ir.called_name(node) in ("forward", "move"):
            node = node.arguments[0]
        return node is held or (type(node) is ir.Name and node.local is held)

    for call in reading.nodes:
        if type(call) is not ir.Call or is_it(call):
            continue
        if is_it(call.callee):
            yield reading.type_of(call.arguments[position]) if position < len(call.arguments) else None
        for number in (number for number, each in enumerate(call.arguments) if is_it(each)):
            selection = reading.select(call)
            definitions = [
                each for declared in selection.functions for each in reading.program.definitions.of(declared)
            ]
            if not definitions or not handovers:
                yield None
            for definition in definitions if handovers else ():
                inner = reading.of_another(definition, selection.receiver, selection.bindings)
                for taker in inner.body.parameters[number : number + 1] if inner is not reading else ():
                    yield from _given(inner, taker, position, handovers - 1)
