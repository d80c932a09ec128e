"""Find the places that allocate."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.facts.cpp.schema import Function, Variable
from valhalla_audit.flow.ownership.analysis import Analysis
from valhalla_audit.flow.ownership.families import NEW, family_of
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.words import any_of, holders_in, macros_in


class Site(Struct, frozen=True, eq=False):
    """One piece of text that allocates. `closure` is the innermost lambda around it."""

    within: Function | Variable
    reading: Reading
    closure: ir.Lambda | None
    nodes: tuple[ir.Expression, ...]
    api: str
    family: str
    size: str = ""
    crowd: int = 1  # the sites in its function

    @property
    def line(self) -> int:
        return self.nodes[0].line


def allocating_words(analysis: Analysis) -> list[str]:
    """The identifiers without which code cannot allocate: the allocators' names, and the macros that use them."""
    cpp = analysis.cpp

    def macros(unit: str) -> list[str]:
        word, _, path = unit.partition(" ")
        return [define.name for define in macros_in(cpp, path, word)]

    words = fresh = {NEW, *analysis.families.allocators.named}
    while fresh:
        units = [f"{word} {path}" for word in sorted(fresh) for path in cpp.catalogue.mentioning(word)]
        found = cpp.index.derived.each("allocating macros", list[str], units, macros)
        fresh = {name for names in found.values() for name in names} - words
        words = words | fresh
    return sorted(words)


def sites_in(analysis: Analysis, path: str, words: Iterable[str]) -> Iterator[Site]:
    """`words` are the allocating words that the file mentions."""
    for holder in holders_in(analysis.cpp, path, any_of(*words)):
        reading = analysis.cpp.reading(holder)
        groups = list(grouped(reading, partial(_api, analysis, reading)))
        for closure, nodes in groups:
            api, family, size = _api(analysis, reading, nodes[0]) or ("", "", "")
            yield Site(holder, reading, closure, nodes, api, family, size, len(groups))


def grouped(
    reading: Reading, is_wanted: Callable[[ir.Call | ir.New], object]
) -> Iterator[tuple[ir.Lambda | None, tuple[ir.Expression, ...]]]:
    """The wanted calls of a body with the lambda around each. Copies of one piece of text come together."""
    allows = reading.cpp.catalogue.configuration.allows
    around: dict[ir.Node, ir.Lambda] = {}
    groups: dict[tuple[ir.Lambda | None, int, str], list[ir.Expression]] = defaultdict(list)
    for node in reading.nodes:
        if isinstance(node, ir.Lambda):
            around.update(dict.fromkeys(ir.walk(node.body), node))
        elif isinstance(node, ir.Call | ir.New) and is_wanted(node) and allows(reading.condition(node)):
            groups[around.get(node), node.line, spell(node)].append(node)
    return ((closure, tuple(nodes)) for (closure, _, _), nodes in groups.items())


def _api(analysis: Analysis, reading: Reading, node: ir.Expression) -> tuple[str, str, str] | None:
    """The allocator's name, its family, and the size that is asked for."""
    if isinstance(node, ir.New):
        family = family_of(node)
        each = f"sizeof({node.type})"
        return (family, family, f"({spell(node.size)}) * {each}" if node.size else each) if family else None
    allocator = analysis.families.allocators.of(reading, node) if isinstance(node, ir.Call) else None
    if allocator is None or not isinstance(node, ir.Call):
        return None
    given = node.arguments
    if any(position is not None and position >= len(given) for position in (allocator.out, allocator.acquires)):
        return None
    size = spell(given[allocator.size]) if allocator.size is not None and allocator.size < len(given) else ""
    return ir.called_name(node), allocator.family, size


def pointer_of(analysis: Analysis, site: Site, out: int | None) -> str:
    """The expression that receives the pointer, if any. `out` is the argument by which a wrapper gives it."""
    node = site.nodes[0]
    if isinstance(node, ir.Call):
        allocator = analysis.families.allocators.of(site.reading, node)
        positions = (allocator.out, allocator.acquires) if allocator else (out,)
        for given in (ir.bare(node.arguments[at]) for at in positions if at is not None and at < len(node.arguments)):
            if isinstance(given, ir.Unary) and given.op == "&":
                return spell(given.operand)
            return "*" * bool(allocator and allocator.out is not None) + spell(given)
    for each in site.reading.nodes:
        if isinstance(each, ir.Assign) and ir.bare(each.value) is node:
            return spell(each.target)
        if isinstance(each, ir.Declare) and node in map(ir.bare, each.arguments or filter(None, [each.value])):
            return each.name if isinstance(site.within, Function) or site.closure else site.within.name
        if isinstance(each, ir.Initialise) and node in map(ir.bare, each.arguments):
            return each.name
    return ""
