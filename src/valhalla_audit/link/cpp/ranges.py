"""The calls that a range-based `for` stands for."""

from collections.abc import Iterator

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.spelling import parameters
from valhalla_audit.link.cpp import overloads
from valhalla_audit.link.cpp.names import Found
from valhalla_audit.link.cpp.reading import Reading, Selection
from valhalla_audit.link.cpp.types import Type


def range_calls(reading: Reading, loop: ir.ForEach) -> Iterator[Selection]:
    """`begin` and `end` of one of the tree's classes, and the operators of the iterator that they give."""
    over = reading.type_of(loop.range)
    if over is None or over.cls is None or over.pointers:
        return
    begin, end = (_call(reading, loop.line, name, over) for name in ("begin", "end"))
    yield from filter(None, (begin, end))
    iterator = begin.result if begin else None
    if iterator is None or iterator.cls is None or iterator.pointers:
        return
    last = end.result if end else None
    # Since C++20, `a != b` may mean `!(a == b)`.
    tests = (_call(reading, loop.line, name, iterator, last) for name in ("operator!=", "operator=="))
    steps = (_call(reading, loop.line, name, iterator) for name in ("operator*", "operator++"))
    yield from filter(None, (next(filter(None, tests), None), *steps))


def _call(reading: Reading, line: int, name: str, first: Type, *others: Type | None) -> Selection | None:
    """A member of the first operand, or else a function beside its class that takes it."""
    assert first.cls
    names = reading.cpp.names
    given = [reading.typed(each, line) for each in (first, *others)]
    member = names.member(first, name)
    if overloads.by_count(member.functions, len(others)):
        return reading.among(member, given[1:], (), first, True)
    taking = []
    for function in overloads.by_count(names.in_namespace(first.cls.scope, name, reading.where).functions, len(given)):
        taken = names.type(parameters(function.parameters)[0].type, names.where(function))
        if taken.cls and not taken.pointers and names.derives(first, taken.cls):
            taking.append(function)
    return reading.among(Found(tuple(taking)), given, (), None, False) if taking else None
