"""The joins must order exactly what an edge for every pair would."""

import random

import networkx
import pytest

from asyncengine.addresses import BlockAddress, Mode, Resource
from asyncengine.graph.dag import Graph
from asyncengine.operations.applying.ordering import Kind, Phase, order_by_dependencies

E, C, L = Phase.EARLY, Phase.CHANGE, Phase.LATE


def block(number, path=()):
    return BlockAddress(path, Resource(Mode.MANAGED, "thing", f"b{number}"))


def random_steps(chance):
    blocks = [
        block(number, chance.choice([(), ("m",), ("m",), ("n",)])) for number in range(chance.randint(2, 6))
    ]
    steps = []
    for position, own in enumerate(blocks):
        for key in range(chance.randint(1, 3)) if own.module else [None]:
            module = tuple((name, key) for name in own.module)
            for _ in range(chance.randint(0, 3)):
                dependencies = tuple(str(each) for each in blocks[:position] if chance.random() < 0.5)
                for phase in chance.choice([[C], [E], [L], [E, C], [C, L]]):
                    steps.append((len(steps), Kind(phase, own, module, "provider", dependencies)))
    return steps


def pairwise(steps):
    """Edges point from the step that waits."""
    for x, dependant in steps:
        for a, dependency in steps:
            apart = (
                dependant.block.module == dependency.block.module and dependant.module != dependency.module
            )
            if str(dependency.block) not in dependant.dependencies or apart:
                continue
            phases = dependant.phase, dependency.phase
            if C not in phases or phases in [(E, C), (C, L)]:
                yield a, x
            elif phases in [(L, C), (C, E)]:
                yield x, a


def with_joins(steps, **options):
    graph = Graph()
    for vertex, _ in steps:
        graph.add(vertex)
    return graph, order_by_dependencies(graph, steps, object, **options)


def reachable(graph, steps):
    return {x: {each for each in networkx.descendants(graph, x) if isinstance(each, int)} for x, _ in steps}


@pytest.mark.parametrize("seed", range(5))
def test_joins_reach_what_pairwise_edges_reach(seed):
    chance = random.Random(seed)
    for _ in range(100):
        steps = random_steps(chance)
        expected = networkx.DiGraph(pairwise(steps))
        expected.add_nodes_from(vertex for vertex, _ in steps)
        graph, optional = with_joins(steps, full_destroy=False)
        for first, then in optional:
            graph.connect(first, then)
        assert reachable(graph.to_networkx(), steps) == reachable(expected, steps)


def test_edges_grow_with_the_sum_of_two_blocks_not_their_product():
    lower, upper = block(0), block(1)
    kinds = [Kind(E, lower, (), "p", ())] * 300 + [Kind(E, upper, (), "p", (str(lower),))] * 300
    graph, _ = with_joins(list(enumerate(kinds)), full_destroy=True)
    assert graph.to_networkx().number_of_edges() == 601


def test_an_edge_across_providers_yields_only_to_a_cycle():
    settings, user = block(0), block(1)
    steps = [
        (0, Kind(E, user, (), "configured", (str(settings),))),
        (1, Kind(C, settings, (), "builtin", ())),
    ]
    graph, optional = with_joins(steps, full_destroy=False)
    graph.connect_unless_cyclic(optional)
    assert graph.order() == [0, 1]

    graph, optional = with_joins(steps, full_destroy=False)
    graph.connect(1, 0)  # the destroy needs its provider, which needs the changed settings
    graph.connect_unless_cyclic(optional)
    assert graph.order() == [1, 0]
