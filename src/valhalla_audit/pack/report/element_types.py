"""The element types of the functions that operators register as their kernels."""

from collections import Counter, defaultdict
from collections.abc import Collection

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
        given = [reach.paths.nodes[kernel].dtypes if launchers[kernel] == 1 else () for kernel in kernels]
        own = types.setdefault(spot, set())
        if not all(given):
            own.add(UNKNOWN_TYPES)
        own.update(*given)
    return {spot: each | {UNKNOWN_TYPES} if each.isdisjoint(floating) else each for spot, each in types.items()}


def _launched(paths: Paths, registered: Collection[Spot]) -> dict[Spot, set[int]]:
    """The nodes of the first kernels under each function, short of any other operator."""
    starts: dict[Spot, list[int]] = defaultdict(list)
    for number, context in enumerate(paths.contexts):
        node = paths.nodes[context.node]
        if node.role == "kernel" and (node.path, node.line) in registered:
            starts[node.path, node.line].append(number)
    launched: dict[Spot, set[int]] = {}
    for spot, pending in starts.items():
        seen, launched[spot] = set(pending), set()
        while pending:
            for target in set(paths.contexts[pending.pop()].targets) - seen:
                seen.add(target)
                number = paths.contexts[target].node
                if paths.nodes[number].role == "kernel":
                    launched[spot].add(number)
                elif paths.nodes[number].role == "cpp":
                    pending.append(target)
    return launched
