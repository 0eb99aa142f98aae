"""A model's results, warnings, errors and side effects."""

import copy
import dataclasses
import inspect
import json
import math
import pickle

import numpy as np
import pandas as pd
import pytest
import sympy

import netpoly
from example_networks import FORMS, create_abc_network, create_chain, create_model_variant
from netpoly_runtime.dataframes.scorer import ScoreOptions


@pytest.fixture(params=["interpreter", "default", *FORMS])
def model(request):
    return create_model_variant(request.param, create_abc_network())


def test_queries_modify_no_argument_and_keep_no_state(model):
    evidence = {"B": {"b0": 0.8, "b1": 0.2}, "C": ["c0", "c1"]}
    before = copy.deepcopy(evidence)
    earlier = model.query(evidence)
    codes = np.array([[-1, -1, 1]])
    codes.flags.writeable = False
    values, _ = model.marginals(codes)
    with pytest.raises(netpoly.ImpossibleEvidence):
        model.query({"B": "b0", "C": "c1"})
    model.marginals([[0, 0, 0]])
    assert model.query()["B"] == pytest.approx({"b0": 0.41, "b1": 0.59})
    assert (evidence, earlier["B"]["b0"], values[0, 0]) == (
        before,
        pytest.approx(164 / 223),
        pytest.approx(3 / 59),
    )


def test_score_declares_its_options_and_rejects_an_unknown_one():
    def get_keyword_defaults(function):
        parameters = inspect.signature(function).parameters.values()
        return {
            parameter.name: parameter.default
            for parameter in parameters
            if parameter.kind is parameter.KEYWORD_ONLY
        }

    assert get_keyword_defaults(netpoly.Model.score) == {
        field.name: field.default for field in dataclasses.fields(ScoreOptions)
    }
    with pytest.raises(netpoly.TableError, match=r"no option 'target'.*'targets'"):
        netpoly.compile(create_abc_network()).score(pd.DataFrame({"C": ["c1"]}), target="A")


def test_the_impossible_rows_warning_points_at_the_caller():
    model = netpoly.compile(create_abc_network())
    with pytest.warns(netpoly.ImpossibleRowsWarning) as caught:
        model.marginals([[-1, 0, 1]])
        model.score(pd.DataFrame({"B": ["b0"], "C": ["c1"]}))
    assert [warning.filename for warning in caught] == [__file__] * 2


@pytest.mark.parametrize(
    "run_query",
    [
        lambda model: model.query(),
        lambda model: model.marginals([[0, 0, 0]]),
        lambda model: model.score(pd.DataFrame({"C": ["c1"]})),
        lambda model: model.joint(["A", "C"]),
        lambda model: model.sensitivity("A", "a0"),
    ],
)
def test_memory_errors_are_converted_and_not_cached(run_query, monkeypatch):
    model = netpoly.compile(create_abc_network())
    with monkeypatch.context() as patch:
        patch.setattr("netpoly_runtime.backends.numpy_backend.run_term_table", lambda *_: np.empty(2**58))
        with pytest.raises(netpoly.OutOfMemory, match=r"not enough memory \(Unable.*would help") as caught:
            run_query(model)
    assert isinstance(caught.value, MemoryError) and isinstance(caught.value, netpoly.NetpolyError)
    assert len(run_query(model))


def test_results_print_and_convert():
    result = netpoly.compile(create_abc_network(), targets=["A"]).query({"C": "c1"})
    assert str(result).splitlines() == [
        "variable  state  probability",
        "A         a0     0.0508475",
        "          a1     0.949153",
        "log_evidence = -1.038458366",
    ]
    expected = {"posterior": {"A": dict(result["A"])}, "log_evidence": result.log_evidence}
    assert json.loads(json.dumps(result.to_dict())) == expected
    assert pickle.loads(pickle.dumps(result)) == result


@pytest.mark.parametrize("form", FORMS)
def test_warm_leaves_nothing_to_compile(form, monkeypatch):
    from numba.core.dispatcher import Dispatcher

    model = create_model_variant(form, create_abc_network())
    monkeypatch.setattr(Dispatcher, "compile", lambda *_: pytest.fail("something was compiled"))
    for _ in range(20):
        model.query({"A": {"a0": 1e-200}, "B": {"b0": 1e-200}})
    assert model.marginals(np.zeros((9000, 3), np.int8))[1] == pytest.approx(math.log(0.27))


def test_the_fingerprint_depends_only_on_the_network():
    same = {
        netpoly.compile(create_abc_network(), targets="A").fingerprint,
        netpoly.interpret(create_abc_network()).fingerprint,
    }
    assert (
        same
        == {netpoly.compile(create_abc_network()).fingerprint}
        != {netpoly.compile(create_abc_network(a=(0.6, 0.4))).fingerprint}
    )


def test_the_polynomial_is_factorised_and_evaluates_to_the_evidence():
    polynomial = netpoly.polynomial(create_abc_network())
    excluded = sympy.Symbol("lambda[C=c0]")
    assert polynomial.subs({lam: int(lam != excluded) for lam in polynomial.free_symbols}) == pytest.approx(
        0.354
    )
    assert len(polynomial.expand().args) == 6 > len(sympy.Add.make_args(polynomial))
    with pytest.raises(netpoly.TooLarge, match="factorisation"):
        netpoly.polynomial(create_chain(100))
