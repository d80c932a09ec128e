"""The element types of the functions that operators register as their kernels."""

from collections import Counter, defaultdict
from collections.abc import Collection

from valhalla_audit.model.chain import Node
from valhalla_audit.model.reach import Paths, Reach

UNKNOWN_TYPES = "unknown types"  # in a list of types: there may be others

Spot = tuple[str, int]


def element_types(reach: Reach, registered: Collection[Spot], floating: Collection[str]) -> dict[Spot, set[str]]:
    """A registered function often only launches the kernels that have types, so theirs count too.

    Those of a kernel that several registered functions launch do not: any of them may be the one that gives a type.
    Integers alone may be the types of an index, so they leave the others open.
    """
    types = {(row.path, row.line): set(row.dtypes) for row in reach.kernels if (row.path, row.line) in registered}
    launched = _launched(reach.paths, registered)
    launchers = Counter(kernel for kernels in launched.values() for kernel in kernels)
    for spot, kernels in launched.items():
        given = [kernel.dtypes if launchers[kernel] == 1 else () for kernel in kernels]
        own = types.setdefault(spot, set())
        if not all(given):
            own.add(UNKNOWN_TYPES)
        own.update(*given)
    return {spot: each | {UNKNOWN_TYPES} if each.isdisjoint(floating) else each for spot, each in types.items()}


def _launched(paths: Paths, registered: Collection[Spot]) -> dict[Spot, set[Node]]:
    """The first kernels under each function, short of any other operator."""
    nodes = dict(enumerate(paths.nodes))
    at = {number: nodes[each.node] for number, each in enumerate(paths.contexts) if each.node in nodes}
    starts: dict[Spot, list[int]] = defaultdict(list)
    for number, node in at.items():
        if node.role == "kernel" and (node.path, node.line) in registered:
            starts[node.path, node.line].append(number)
    launched: dict[Spot, set[Node]] = {}
    for spot, pending in starts.items():
        seen, launched[spot] = set(pending), set()
        while pending:
            following = [each for each in paths.contexts[pending.pop()].targets if each in at and each not in seen]
            seen.update(following)
            launched[spot].update(at[each] for each in following if at[each].role == "kernel")
            pending += (each for each in following if at[each].role == "cpp")
    return launched
