"""Transitive closure of a graph with cycles, in one pass. Sets are the bits of an int."""

from collections.abc import Iterator, Sequence

Graph = Sequence[Sequence[int]]


def closure(graph: Graph, own: Sequence[int]) -> list[int]:
    """For each vertex, the union of `own` over itself and all that it leads to."""
    sets = list(own)
    for component in _components(graph):
        union = 0
        for vertex in component:
            for bits in (sets[vertex], *map(sets.__getitem__, graph[vertex])):
                if bits and bits is not union:
                    union = union | bits if union else bits  # a run of plain calls shares one int
        for vertex in component:
            sets[vertex] = union
    return sets


def reverse(graph: Graph) -> Graph:
    sources: list[list[int]] = [[] for _ in graph]
    for vertex, targets in enumerate(graph):
        for target in targets:
            sources[target].append(vertex)
    return sources


def members(bits: int) -> Iterator[int]:
    """The positions of the set bits, the lowest first."""
    digits = bin(bits)
    at = len(digits)
    while (at := digits.rfind("1", 0, at)) >= 0:
        yield len(digits) - 1 - at


def _components(graph: Graph) -> Iterator[list[int]]:
    """Tarjan's strongly connected components, each after all that it leads to. A path may be too long to recurse on."""
    done = len(graph) + 1
    low = [0] * len(graph)  # the least height on `stack` that a vertex leads to; 0 until it is met
    stack: list[int] = []
    for root in range(len(graph)):
        if low[root]:
            continue
        stack.append(root)
        low[root] = 1
        path = [(root, 1, iter(graph[root]))]
        while path:
            vertex, height, targets = path[-1]
            for target in targets:
                if not low[target]:
                    stack.append(target)
                    low[target] = len(stack)
                    path.append((target, len(stack), iter(graph[target])))
                    break
                low[vertex] = min(low[vertex], low[target])
            else:
                path.pop()
                if low[vertex] < height:
                    caller = path[-1][0]
                    low[caller] = min(low[caller], low[vertex])
                    continue
                component = stack[height - 1 :]
                del stack[height - 1 :]
                for member in component:
                    low[member] = done
                yield component
