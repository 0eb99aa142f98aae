"""`find_top_assignments` against enumeration."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import netpoly
import oracle
import strategies
from example_networks import create_abc_network, create_chain, create_star, create_star_evidence
from netpoly import ImpossibleEvidence, NetpolyError, TooLarge


def assert_top_assignments(model, network, evidence, count):
    joint = oracle.compute_joint(network, evidence)
    partition = math.fsum(oracle.compute_joint(network).values()) if network.kind == "markov" else 1
    expected = sorted((math.log(value / partition) for value in joint.values() if value), reverse=True)
    if not expected:
        with pytest.raises(ImpossibleEvidence):
            model.find_top_assignments(count, evidence)
        return
    top = model.find_top_assignments(count, evidence)
    rows, log_values = [tuple(each.states.values()) for each in top], [each.log_value for each in top]
    assert log_values == pytest.approx(expected[:count], abs=1e-10)
    assert log_values == pytest.approx([math.log(joint[row] / partition) for row in rows], abs=1e-10)
    assert log_values == sorted(log_values, reverse=True)
    assert len(set(rows)) == len(rows)
    assert top[0] == model.mpe(evidence)
    assert top[: count // 2] == model.find_top_assignments(count // 2, evidence)


@pytest.mark.usefixtures("without_jit")
@pytest.mark.parametrize("kind", strategies.KINDS)
@pytest.mark.parametrize("is_deferred", [False, True])
@settings(max_examples=12)
@given(data=st.data())
def test_assignments_match_enumeration(kind, is_deferred, data):
    network = data.draw(strategies.networks(kind, max_variables=5))
    with pytest.MonkeyPatch.context() as patch:
        if is_deferred:
            patch.setattr("netpoly.driver.cached_compile._DEFERRAL_TERM_THRESHOLD", -1)
        model = netpoly.compile(network, targets=network.variables[: 1 + is_deferred])
    count = data.draw(st.sampled_from([7, 20, 1]))
    assert_top_assignments(model, network, data.draw(strategies.evidence(network)), count)


def test_kernels_list_every_possible_assignment():
    network = create_chain(6)
    assert_top_assignments(netpoly.compile(network), network, {"X2": "1"}, 100)


def test_underflow(without_jit):
    model, evidence = netpoly.compile(create_star(701), targets=["H"]), create_star_evidence(351, 350)
    best, second = model.find_top_assignments(3, evidence)
    assert (best.states["H"], second.states["H"]) == ("h1", "h0")
    assert best.log_value - second.log_value == pytest.approx(math.log(9))


def test_invalid_counts_are_rejected(without_jit):
    assert len(netpoly.compile(create_abc_network()).find_top_assignments(10**30)) == 6
    with pytest.raises(NetpolyError, match="count must be an integer"):
        netpoly.compile(create_abc_network()).find_top_assignments(-1)
    with pytest.raises(TooLarge, match="exceeds the maximum"):
        netpoly.compile(create_chain(40)).find_top_assignments(10**9)
