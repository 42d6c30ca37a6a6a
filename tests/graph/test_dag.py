import random

import pytest

from asyncengine.graph.dag import Cycle, Graph


def graph_of(edges):
    graph = Graph()
    for waiter, awaited in edges:
        graph.add(waiter, [graph.add(awaited)])
    return graph


def test_order_puts_dependencies_first():
    chance = random.Random(1)
    edges = [(high, chance.randrange(high)) for high in range(1, 300) for _ in range(3)]
    chance.shuffle(edges)
    position = {vertex: index for index, vertex in enumerate(graph_of(edges).order())}
    assert len(position) == 300
    assert all(position[awaited] < position[waiter] for waiter, awaited in edges)


def test_a_long_chain_needs_no_recursion():
    graph = graph_of((number + 1, number) for number in reversed(range(20_000)))
    assert graph.order() == list(range(20_001))
    assert len(graph.with_dependants([0])) == 20_001


@pytest.mark.parametrize(("edges", "loop"), [("ab bc cd db", "bcd"), ("ab bb", "b"), ("ab bc ca ba", "abc")])
def test_a_cycle_is_named_in_order(edges, loop):
    graph = graph_of(edges.split())
    with pytest.raises(Cycle) as raised:
        graph.order()
    found = raised.value.loop
    assert set(found) <= set(loop)
    assert all(
        then in graph.dependencies(one) for one, then in zip(found, found[1:] + found[:1], strict=True)
    )


def test_of_two_clashing_optional_edges_the_earlier_stays():
    graph = graph_of(["ba", "dc"])
    graph.connect_unless_cyclic([("b", "c"), ("d", "a")])
    assert graph.order() == ["a", "b", "c", "d"]
