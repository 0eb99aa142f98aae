"""Markov blankets: the posterior of unobserved variables depends only on the CPTs that mention them."""

from collections.abc import Collection

import numpy as np

from netpoly.network.definition import Network, Variable


def get_families(network: Network) -> dict[str, tuple[str, ...]]:
    return {name: (*network.parents(name), name) for name in network.variables}


def extract_blanket_network(network: Network, unobserved_names: Collection[str]) -> Network:
    """Return the subnetwork with the same posterior of `unobserved_names`, given all other variables.

    Gates become CPTs. A variable that is retained only as a parent becomes a uniform root.
    """
    families = {
        name: family
        for name, family in get_families(network).items()
        if any(member in unobserved_names for member in family)
    }
    members = set().union(*families.values())

    def build_variable(name: str) -> Variable:
        states = network.states(name)
        if name in families:
            return Variable(name, states, network.parents(name), network.rows(name))
        return Variable(name, states, (), np.full(len(states), 1 / len(states)))

    return Network(build_variable(name) for name in network.variables if name in members)
