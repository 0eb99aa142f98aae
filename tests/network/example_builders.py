"""A dynamic network and an influence diagram, as builders that a test may edit."""

import pickle

from netpoly import Builder
from netpoly.formats.toml import parse_network, render_network
from netpoly.network.document import from_stored_document, to_stored_document

STEP = [[0.9, 0.1], [0.2, 0.8]]
PROFIT = [[-70, 0], [50, -1e23], [200.5, 0]]


def create_pump_builder():
    builder = Builder(states=["no", "yes"])
    builder.add("old", static=True, table=[0.7, 0.3])
    builder.add("wear", previous=["wear"], initial=[0.9, 0.1], table=[[0.95, 0.05], [0, 1]])
    return builder.add("noise", parents=["wear"], table=STEP, cuts=[60], minimum=0)


def create_oil_builder():
    builder = Builder().add("drill", ["yes", "no"], type="decision", parents=["test"])
    builder.add("oil", ["dry", "wet", "soaking"], table=[0.5, 0.3, 0.2])
    builder.add("test", ["low", "high"], parents=["oil"], table=[[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]])
    return builder.add_utility("profit", ["oil", "drill"], PROFIT)


def assert_round_trips(network):
    assert parse_network(render_network(network)).network == network
    assert from_stored_document(to_stored_document(network)) == network
    assert pickle.loads(pickle.dumps(network)) == network
    assert Builder.from_network(network).build() == network
