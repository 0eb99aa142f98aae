"""Filtering, smoothing and decoding agree with enumeration of the unrolled network, on every back end."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import Phase, given, settings

import netpoly
import oracle
from netpoly.reference.sequence_check import check_dynamic_model
from netpoly_runtime.sequences import online_filter, step_store, sweeps
from sequence_cases import cases, check_case, dynamic_networks
from strategies import DIRECTED

pytestmark = pytest.mark.filterwarnings("ignore::netpoly.ImpossibleRowsWarning")

UNSHRUNK = settings(phases=[Phase.generate])


@given(cases())
@settings(UNSHRUNK, max_examples=30)
def test_numpy_sweeps(case):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sweeps, "is_jit_available", lambda: False)
        check_case(case)


@pytest.mark.parametrize(
    ("kind", "min_lanes"), [("bayesian", math.inf), *((kind, 0) for kind in DIRECTED)], ids=str
)
def test_kernel_sweeps(kind, min_lanes, monkeypatch):
    monkeypatch.setattr(sweeps, "_NUMPY_BUDGET_SECONDS", 0)
    monkeypatch.setattr(sweeps, "_MIN_MEAN_ACTIVE_LANES", min_lanes)
    # Straight-line code is compiled for each of a case's ten programs; the table form shares its kernel.
    for max_unrolled_terms, example_count in ((step_store._MAX_UNROLLED_TERMS, 2), (0, 4)):
        monkeypatch.setattr(step_store, "_MAX_UNROLLED_TERMS", max_unrolled_terms)
        settings(UNSHRUNK, max_examples=example_count)(
            given(cases(kind, sequence_counts=(3, 11)))(lambda case: check_case(case))
        )()


@given(case=cases())
@settings(UNSHRUNK, max_examples=6)
def test_module_programs(case, tmp_path_factory):
    path = tmp_path_factory.mktemp("module") / "steps.py"
    netpoly.compile(case.network, path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(step_store, "is_compiler_available", lambda: False)
        check_case(case, netpoly.load(path))
    assert netpoly.read(path) == case.network


@given(cases())
@settings(UNSHRUNK, max_examples=5)
def test_unrolling_replaces_a_large_interface(case):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(step_store, "MAX_INTERFACE_STATES", 0)
        patch.setattr("netpoly_runtime.engines.exact.is_jit_available", lambda: False)
        check_case(case)


@given(cases())
@settings(UNSHRUNK, max_examples=10)
def test_interpreter(case):
    model, options = (
        netpoly.interpret(case.network),
        {"sequence": "unit", "step": "time", "columns": case.columns},
    )
    case.check_posteriors(model.filter_sequences(case.table, **options), is_smoothed=False)
    case.check_posteriors(model.smooth_sequences(case.table, **options), is_smoothed=True)


@given(dynamic_networks())
@settings(UNSHRUNK, max_examples=4)
def test_check_accepts_a_correct_model(network):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sweeps, "is_jit_available", lambda: False)
        patch.setattr(online_filter, "is_jit_available", lambda: False)
        assert check_dynamic_model(netpoly.compile(network), round_count=1).passed


@pytest.mark.parametrize(("kind", "numpy_calls"), [(None, math.inf), *((kind, 0) for kind in DIRECTED)])
def test_online_filter(kind, numpy_calls, monkeypatch):
    monkeypatch.setattr(online_filter, "_MAX_NUMPY_CALLS", numpy_calls)

    def check_result(case, result, steps):
        marginals, log_evidence = oracle.compute_posterior(*case.compute_joint(steps))
        assert result.log_evidence == pytest.approx(log_evidence, abs=1e-11)
        for name in case.network.variables:
            expected = marginals[case.get_copy(name, len(steps) - 1)]
            np.testing.assert_allclose([*result[name].values()], [*expected.values()], rtol=1e-10)

    @given(cases(kind, sequence_counts=(1,)))
    @settings(UNSHRUNK, max_examples=10)
    def check_filter(case):
        online, steps = netpoly.compile(case.network).create_filter(), []
        for findings in case.sequences[0]:
            check_result(case, online.predict(), [*steps, {}])
            if oracle.compute_posterior(*case.compute_joint([*steps, findings])) is None:
                with pytest.raises(netpoly.ImpossibleEvidence):
                    online.update(findings)
            else:
                steps.append(findings)
                check_result(case, online.update(findings), steps)
            online = pickle.loads(pickle.dumps(online))
            online.predict()  # Loads the kernel if `numpy_calls` is 0.

    check_filter()
