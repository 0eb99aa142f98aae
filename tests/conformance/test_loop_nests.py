"""Batches in loop nests, in every semiring and register geometry, against enumeration."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import netpoly
import oracle
import strategies
from example_networks import create_high_cardinality_network, create_star, encode_rows
from netpoly_runtime.backends.cpu import cost_model
from netpoly_runtime.backends.cpu.executable import CpuExecutable
from netpoly_runtime.backends.cpu.nests.equations import read_equations
from netpoly_runtime.backends.cpu.nests.fusion import fuse_products
from netpoly_runtime.backends.cpu.nests.schedule import schedule_nests
from netpoly_runtime.backends.cpu.nests.tier import NestTier
from netpoly_runtime.backends.cpu.workspace import WorkspaceLayout
from netpoly_runtime.engines import exact
from netpoly_runtime.model import get_context

pytestmark = pytest.mark.filterwarnings("ignore::netpoly.ImpossibleRowsWarning")


def force_nests(patch):
    """Also fill new workspaces with NaN, which shows any read of a slot that no nest wrote."""
    allocate = WorkspaceLayout.allocate

    def allocate_filled(layout):
        workspace = allocate(layout)
        workspace.view(np.float64)[layout.offsets[0] :] = math.nan
        return workspace

    patch.setattr(WorkspaceLayout, "allocate", allocate_filled)
    patch.setattr(exact.ExactEngine, "_is_numpy_faster", lambda *_: False)
    patch.setattr(NestTier, "select", lambda *_: 1e-6)
    patch.setattr(CpuExecutable, "_get_runner", lambda *_, **__: pytest.fail("another form ran"))


def get_program(model):
    return get_context(model).engine.general.program


def draw_codes(network, rng, row_count):
    state_counts = [len(network.states(name)) for name in network.variables]
    codes = rng.integers(0, state_counts, (row_count, len(state_counts)))
    return np.where(rng.random(codes.shape) < 0.3, codes, -1)


def assert_rows_match(model, network, codes):
    values, log_evidence = model.marginals(codes)
    for row, states in enumerate(codes):
        findings = zip(network.variables, states, strict=True)
        evidence = {name: network.states(name)[state] for name, state in findings if state >= 0}
        marginals, expected_log = oracle.compute_posterior(network, evidence) or (None, -math.inf)
        expected = [
            marginals[v][s] if marginals else math.nan for v in model.targets for s in model.states(v)
        ]
        np.testing.assert_allclose(values[row], expected, rtol=1e-9)
        np.testing.assert_allclose(log_evidence[row], expected_log, atol=1e-9)


@pytest.mark.parametrize("kind", strategies.KINDS)
@settings(max_examples=25)
@given(data=st.data())
def test_nests_agree_with_enumeration(kind, data):
    network = data.draw(strategies.networks(kind))
    names = st.lists(st.sampled_from(network.variables), min_size=1, unique=True)
    targets, inputs = data.draw(names), data.draw(names)
    model = netpoly.compile(network, targets=targets, inputs=inputs, form="sliced")
    codes = draw_codes(network, np.random.default_rng(0), 11)
    codes[:, ~np.isin(network.variables, inputs)] = -1
    with pytest.MonkeyPatch.context() as patch:
        force_nests(patch)
        assert_rows_match(model, network, codes)


@pytest.mark.parametrize("kind", ["bayesian", "possibilistic-product", "possibilistic-min"])
@pytest.mark.parametrize("max_tile_size", [5, 10, 20])
def test_overlapping_tiles_agree_with_the_interpreter(kind, max_tile_size, monkeypatch):
    rng = np.random.default_rng(max_tile_size)
    network = create_high_cardinality_network(kind, rng)
    codes, model = draw_codes(network, rng, 9), netpoly.compile(network, form="sliced")
    expected = netpoly.interpret(network).marginals(codes)
    force_nests(monkeypatch)
    get_geometry = NestTier._geometry.func
    monkeypatch.setattr(NestTier, "_geometry", property(lambda tier: (get_geometry(tier)[0], max_tile_size)))
    for actual_part, expected_part in zip(model.marginals(codes), expected, strict=True):
        np.testing.assert_allclose(actual_part, expected_part, rtol=1e-9, atol=1e-14)


def test_rows_that_underflow_in_nests_are_exact(monkeypatch):
    model = netpoly.compile(create_star(701), targets=["H"], form="sliced")
    force_nests(monkeypatch)
    rows = [{f"X{index}": "yn"[index % 2] for index in range(count)} for count in (1, 701, 3) * 7]
    values, log_evidence = model.marginals(encode_rows(model, *rows))
    np.testing.assert_allclose(values, [[0.1, 0.9]] * 21, rtol=1e-9)
    assert log_evidence[1] == pytest.approx(350 * math.log(0.09) + math.log(0.5))


def test_products_are_fused_and_slots_are_reused():
    program = get_program(netpoly.compile(create_star(71), form="sliced"))
    equations = read_equations(program.contractions, program.semiring)
    fused = fuse_products(equations, 20)
    assert len(fused) < len(equations)
    message_size = sum(equation.result.size for equation in fused if equation.result.slot is None)
    schedule = schedule_nests(program.contractions, program.semiring, 8, 20)
    assert schedule.slot_count - program.contractions.slot_count < message_size


def test_nests_are_built_only_after_the_other_forms_took_as_long(monkeypatch):
    tier = NestTier(get_program(netpoly.compile(create_star(71), form="sliced")))
    monkeypatch.setattr(cost_model, "estimate_row_seconds", lambda *_: 1e-3)
    assert tier.select(0.25, 100) is None
    assert "schedule" not in vars(tier)
    assert tier.select(0.25, 10_000) < 1e-3
