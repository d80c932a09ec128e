"""Find the places that allocate."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.facts.cpp.schema import Function, Variable
from valhalla_audit.flow.cpython import REFERENCE
from valhalla_audit.flow.outside import family_of
from valhalla_audit.flow.ownership.contracts import allocators_at
from valhalla_audit.flow.paths.analysis import Analysis
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.words import Holder
from valhalla_audit.source.selection import is_c, is_cython
from valhalla_audit.templates.allocators import Allocator


class AllocationSite(Struct, frozen=True, eq=False):
    """One piece of text that allocates. `closure` is the innermost lambda around it."""

    within: Function | Variable
    reading: Reading
    closure: ir.Lambda | None
    nodes: tuple[ir.Expression, ...]
    api: str
    family: str
    size: str = ""
    crowd: int = 1  # how many sites its function has
    allocator: Allocator | None = None  # None for a call of a function that hands a block on

    @property
    def line(self) -> int:
        return self.nodes[0].line


def sites_in(analysis: Analysis, holder: Holder) -> Iterator[AllocationSite]:
    """The allocation sites of a function or an initialiser. Not Cython's references, which it counts by itself."""
    reading = analysis.cpp.reading(holder)

    has_new = not is_c(holder.path)

    def made(node: ir.Call | ir.New) -> list[Allocator]:
        if isinstance(node, ir.Call):
            found = allocators_at(analysis, reading, node)
            return [each for each in found if each.family != REFERENCE] if is_cython(holder.path) else found
        return [Allocator(family=family, names=(family,))] if (family := family_of(node)) and has_new else []

    groups = list(grouped(reading, made))
    for closure, nodes in groups:
        first = nodes[0]
        assert isinstance(first, ir.Call | ir.New)
        for allocator in made(first):
            api = ir.called_name(first) if isinstance(first, ir.Call) else allocator.family
            size = _size(first, allocator)
            yield AllocationSite(holder, reading, closure, nodes, api, allocator.family, size, len(groups), allocator)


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


def _size(node: ir.Call | ir.New, allocator: Allocator) -> str:
    if isinstance(node, ir.New):
        return f"({spell(node.size)}) * sizeof({node.type})" if node.size else f"sizeof({node.type})"
    position = allocator.size
    return spell(node.arguments[position]) if position is not None and position < len(node.arguments) else ""


def pointer_of(analysis: Analysis, site: AllocationSite, out: int | None) -> str:
    """The expression that receives the pointer, if any. `out` is the argument by which a wrapper gives it."""
    node, allocator = site.nodes[0], site.allocator
    if isinstance(node, ir.Call):
        positions = (allocator.out, allocator.acquires) if allocator else (out,)
        for given in (ir.bare(node.arguments[at]) for at in positions if at is not None and at < len(node.arguments)):
            if isinstance(given, ir.Unary) and given.op == "&":
                return spell(given.operand)
            return "*" * bool(allocator and allocator.out is not None) + spell(given)
    receiver = _receivers(analysis, site.reading).get(node)
    if isinstance(receiver, ir.Declare) and not (isinstance(site.within, Function) or site.closure):
        return site.within.name
    return spell(receiver.target) if isinstance(receiver, ir.Assign) else receiver.name if receiver else ""


@memoised("fact", {})
def _receivers(analysis: Analysis, reading: Reading) -> dict[ir.Expression, ir.Assign | ir.Declare | ir.Initialise]:
    """What each expression's value is given to."""
    found: dict[ir.Expression, ir.Assign | ir.Declare | ir.Initialise] = {}
    for node in reading.nodes:
        if isinstance(node, ir.Assign | ir.Declare | ir.Initialise):
            for value in ir.children(node)[isinstance(node, ir.Assign) :]:
                assert isinstance(value, ir.Expression)
                found.setdefault(ir.bare(value), node)
    return found
