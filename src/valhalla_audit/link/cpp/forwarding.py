"""Objects that are built from forwarded arguments: in a standard container, or by one of the tree's factories."""

from collections.abc import Iterator, Sequence

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.spelling import parameters, type_name
from valhalla_audit.link.cpp import overloads, standard
from valhalla_audit.link.cpp.reading import Reading, Selection
from valhalla_audit.link.cpp.types import DEPENDENT, PACK, Bindings, Type

Built = tuple[Type, Sequence[ir.Expression]]


def emplaced(reading: Reading, call: ir.Call, container: Type) -> Iterator[Built]:
    """What `emplace` or one of its kin builds, each with the arguments that its constructor gets."""
    assert isinstance(call.callee, ir.Member)
    name, given = call.callee.name, call.arguments
    if container.last in ("variant", "any"):
        chosen = reading.cpp.names.arguments(type_name(call.callee.spelled).last, reading.where)[:1]
        yield from ((each, given) for each in chosen)
        return
    contents = standard.contents(container)
    first = reading.type_of(given[0]) if given and name == "try_emplace" else None
    given = given[standard.takes_position(container, name) or bool(first and first.name == standard.ITERATOR) :]
    if len(contents) == 1 and contents[0].last == "pair" and not contents[0].cls:
        contents = contents[0].arguments
    if len(contents) == 1:
        yield contents[0], given
    elif name == "try_emplace" and contents:
        yield from ((contents[0], given[:1]), (contents[1], given[1:]))
    elif len(given) == 3 and isinstance(given[0], ir.Name) and given[0].last == "piecewise_construct":
        tuples = (
            each.arguments if isinstance(each, ir.Call) else (ir.Unary(call.line, "...", each),) for each in given[1:]
        )
        yield from zip(contents, tuples, strict=False)
    elif len(given) == 2:
        yield from zip(contents, ((each,) for each in given), strict=False)


def forwarded(reading: Reading, call: ir.Call, selection: Selection) -> Bindings:
    """A factory's parameter pack, bound to the types of a call's arguments.

    Each binding makes another context, so there is one only where it can choose among constructors.
    """
    function = selection.functions[0]
    listed = parameters(function.parameters) if function.pack else ()
    if not listed or type_name(listed[-1].type).plain != function.pack:
        return ()
    bound = dict(selection.bindings)
    candidates = (*bound.values(), *(selection.owner.arguments if selection.owner else ()))
    constructors = (reading.cpp.names.member(each, each.cls.name).functions for each in candidates if each.cls)
    if function.pack in bound or not any(overloads.distinct(each) > 1 for each in constructors):
        return ()
    given = reading.spread(call.arguments)
    if any(map(ir.is_pack, given)):
        return ()
    types = tuple(reading.type_of(each) or DEPENDENT for each in given[len(listed) - 1 :])
    return ((function.pack, Type(PACK, arguments=types)),)
