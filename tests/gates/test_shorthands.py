"""One-probability links and leaks, and the gate `vote`."""

import pickle
from itertools import product
from math import comb, prod

import numpy as np
import pytest

import netpoly
import oracle
from netpoly import Builder, ModelError
from netpoly.formats.toml import parse_network, render_network
from netpoly.network.document import from_stored_document, to_stored_document
from netpoly_runtime.parameters.noisy_or import expand_probability

TRUE_STATE = {("no", "yes"): "yes", ("yes", "no"): "yes", ("ok", "failed"): "failed"}


def build_gate(parent_states, states, kind="bayesian", **keys):
    builder = Builder(kind)
    for index, labels in enumerate(parent_states):
        prior = np.linspace(1, 0.2 + index / 100, len(labels))
        builder.add(f"X{index}", labels, table=prior / prior.sum() if kind == "bayesian" else prior)
    return builder.add("Y", states, parents=[f"X{i}" for i in range(len(parent_states))], **keys).build()


def iterate_truth_values(network):
    """Yield each row of Y as (which parents are true, the value of Y's true state)."""
    parents = [network.states(name) for name in network.parents("Y")]
    column = network.states("Y").index(TRUE_STATE[network.states("Y")])
    for labels, row in zip(product(*parents), network.rows("Y"), strict=True):
        yield (
            [label == TRUE_STATE[states] for label, states in zip(labels, parents, strict=True)],
            row[column],
        )


@pytest.mark.parametrize("states", TRUE_STATE)
def test_probabilities_give_a_noisy_or_in_every_state_order(states):
    strengths = [0.8, 0.3, 1]
    links = {f"X{index}": strength for index, strength in enumerate(strengths)}
    network = build_gate(list(TRUE_STATE), states, gate="or", links=links, leak=0.05)
    for is_true, actual in iterate_truth_values(network):
        expected = 1 - 0.95 * prod(1 - strength * on for strength, on in zip(strengths, is_true, strict=True))
        assert actual == pytest.approx(expected, abs=1e-15)


def test_a_probability_equals_its_rows_and_is_written_as_format_1():
    states = ("no", "yes")
    short = build_gate([states], states, gate="or", links={"X0": 0.8}, leak=0.07)
    assert short == build_gate(
        [states], states, gate="or", links={"X0": [[1, 0], [0.2, 0.8]]}, leak=[0.93, 0.07]
    )
    assert render_network(short).startswith("format = 1")
    assert short.replace_tables({"Y": {"leak": 0.5}}).variable("Y").gate.leak.tolist() == [0.5, 0.5]


def test_an_array_of_probabilities_adds_leading_axes():
    links = expand_probability([0.25, 1], "link", "bayesian", "or", ("yes", "no"), ("no", "yes"))
    assert links.tolist() == [[[0, 1], [0.25, 0.75]], [[0, 1], [1, 0]]]


@pytest.mark.parametrize(
    ("parent_states", "states", "keys", "message"),
    [
        (["low", "mid", "high"], ["no", "yes"], {"links": {"X0": 0.5}}, "ambiguous which of the states"),
        (["yes", "maybe"], ["no", "yes"], {"links": {"X0": 0.5}}, "ambiguous"),
        (["no", "yes"], ["failed", "ok"], {"leak": 0.5}, "ambiguous"),
        (["no", "yes"], ["no", "yes"], {"leak": 1.5}, "from 0 to 1, not 1.5"),
        (["no", "yes"], ["no", "yes"], {"leak": float("nan")}, "from 0 to 1, not nan"),
        (["no", "yes"], ["no", "yes"], {"leak": True}, "from 0 to 1, not True"),
        (["no", "yes"], ["no", "yes"], {"gate": "and", "leak": 0.5}, "only the gates 'or' and 'vote'"),
        (["no", "yes"], ["no", "yes"], {"kind": "possibilistic-min", "leak": 0.5}, "'bayesian' network"),
        (["no", "yes"], ["no", "yes"], {"at_least": 1}, "only 'vote' does"),
        (["no", "yes"], ["no", "yes"], {"gate": "vote"}, "needs 'at_least', an integer from 1 to 1"),
        (["no", "yes"], ["no", "yes"], {"gate": "vote", "at_least": 2}, "from 1 to 1, not 2"),
        (["no", "yes"], ["no", "yes"], {"gate": "vote", "at_least": 1.0}, "not 1.0"),
        (["failed", "ok"], ["no", "yes"], {"gate": "vote", "at_least": 1}, "ambiguous .* of 'X0'"),
        (["no", "yes"], ["a", "b", "c"], {"gate": "vote", "at_least": 1}, "needs two states"),
    ],
)
def test_an_invalid_shorthand_names_its_variable(parent_states, states, keys, message):
    with pytest.raises(ModelError, match=f"In 'Y', .*{message}"):
        build_gate([parent_states], states, **{"gate": "or", **keys})


@pytest.mark.parametrize("at_least", [1, 2, 3])
@pytest.mark.parametrize("states", TRUE_STATE)
def test_a_vote_counts_true_parents_in_every_state_order(states, at_least):
    network = build_gate(list(TRUE_STATE), states, gate="vote", at_least=at_least)
    for is_true, actual in iterate_truth_values(network):
        assert actual == (sum(is_true) >= at_least)


@pytest.mark.parametrize("kind", ["bayesian", "possibilistic-min", "possibilistic-product"])
@pytest.mark.parametrize("states", TRUE_STATE)
@pytest.mark.parametrize("parent_count", [1, 3])
def test_the_chain_of_a_noisy_vote_agrees_with_enumeration(kind, states, parent_count):
    is_bayesian = kind == "bayesian"
    link, leak = (0.6, 0.1) if is_bayesian else ([[1, 0.2], [0.4, 1]], [1, 0.3])
    parents = list(TRUE_STATE)[:parent_count]
    network = build_gate(parents, states, kind, gate="vote", at_least=2, links={"X0": link}, leak=leak)
    for evidence in ({}, {"Y": states[0]}, {"Y": states[1]}):
        expected, _ = oracle.compute_posterior(network, evidence)
        result = netpoly.interpret(network).query(evidence)
        assert dict(result) == {name: pytest.approx(values) for name, values in expected.items()}


def test_a_wide_vote_needs_no_table():
    builder, names = Builder(states=["yes", "no"]), [f"X{index}" for index in range(40)]
    for name in names:
        builder.add(name, table=[0.1, 0.9])
    network = builder.add("Y", parents=names, gate="vote", at_least=7).build()
    expected = sum(comb(40, count) * 0.1**count * 0.9 ** (40 - count) for count in range(7, 41))
    assert netpoly.interpret(network, "Y").query()["Y"]["yes"] == pytest.approx(expected)


def test_a_vote_is_stored_as_format_2():
    network = build_gate(list(TRUE_STATE), ("yes", "no"), gate="vote", at_least=2)
    text = render_network(network)
    assert text.startswith("format = 2")
    assert parse_network(text).network == from_stored_document(to_stored_document(network)) == network
    assert pickle.loads(pickle.dumps(network)) == network
    assert network != build_gate(list(TRUE_STATE), ("yes", "no"), gate="vote", at_least=3)
