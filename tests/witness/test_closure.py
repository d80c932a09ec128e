import random

from valhalla_audit.witness.closure import closure, members, reverse


def reached(graph, start):
    met = [start]
    for vertex in met:
        met += {target for target in graph[vertex] if target not in met}
    return sorted(met)


def test_it_agrees_with_a_search_from_each_vertex():
    chance = random.Random(4)
    for _ in range(300):
        size = chance.randrange(1, 14)
        graph = [chance.choices(range(size), k=chance.randrange(3)) for _ in range(size)]
        own = [1 << vertex for vertex in range(size)]
        forward = [reached(graph, vertex) for vertex in range(size)]
        backward = [[source for source in range(size) if vertex in forward[source]] for vertex in range(size)]
        assert [list(members(bits)) for bits in closure(graph, own)] == forward
        assert [list(members(bits)) for bits in closure(reverse(graph), own)] == backward


def test_a_cycle_may_be_longer_than_the_stack_is_deep():
    size = 20_000
    assert set(closure([[(vertex + 1) % size] for vertex in range(size)], [0] * (size - 1) + [1])) == {1}
