"""Arcs, Markov blankets and d-separation."""

from itertools import permutations
from random import Random

import pytest

import netpoly
from example_networks import create_abc_network
from netpoly import Builder, EvidenceError, ModelError


@pytest.mark.parametrize("seed", range(4))
def test_graph_queries_agree_with_pgmpy(seed):
    pytest.importorskip("pgmpy")
    random, names, builder = Random(seed), list("ABCDEFG"), Builder(states=["a", "b"])
    for index, name in enumerate(names):
        parents = [other for other in names[:index] if random.random() < 0.3]
        builder.add(name, parents=parents, table=[[0.5, 0.5]] * 2 ** len(parents))
    network = builder.build()
    peer = network.to_pgmpy()
    assert set(network.arcs) == set(peer.edges) == set(network.to_networkx().edges)
    for name in names:
        assert set(network.get_children(name)) == set(peer.get_children(name))
        assert set(network.get_markov_blanket(name)) == set(peer.get_markov_blanket(name))
    for first, second in permutations(names, 2):
        given = random.sample(names, random.randrange(4))
        assert network.is_d_separated(first, second, given) != peer.is_dconnected(first, second, given)


def test_names_are_single_or_listed():
    network = create_abc_network(names=["rain", "wet", "slip"])
    assert network.is_d_separated("rain", ["slip"], given="wet")
    assert not network.is_d_separated(["rain"], {"slip", "wet"})
    assert not network.is_d_separated("rain", "rain")
    with pytest.raises(EvidenceError, match="no variable 'wte'"):
        network.is_d_separated("rain", "slip", "wte")


def test_a_network_is_a_collection_of_names():
    network = create_abc_network()
    assert (len(network), list(network)) == (3, ["A", "B", "C"])
    assert ["A" in network, "Z" in network, [] in network] == [True, False, False]


def test_changing_the_exported_graph_leaves_the_network_unchanged():
    network = create_abc_network()
    assert network.get_children("A") == ("B",)
    graph = network.to_networkx()
    assert graph.nodes["A"]["states"] == network.states("A")
    graph.add_edge("A", "C")
    assert network.get_children("A") == ("B",)


def test_a_markov_network_has_blankets_but_no_arcs():
    builder = Builder("markov", states=["a", "b"]).add("A").add("B").add("C").add("D")
    network = builder.potential(["A", "B", "C"], [1] * 8).potential(["C", "D"], [1, 2, 3, 4]).build()
    assert network.get_markov_blanket("A") == ("B", "C")
    assert not network.to_networkx().is_directed()
    assert netpoly.Builder.from_network(network).build() == network
    with pytest.raises(ModelError, match="d-separation needs arcs"):
        network.is_d_separated("A", "D")
