"""The evidence and state codes that `query` and `marginals` accept and reject."""

import math

import numpy as np
import pandas as pd
import pytest

import netpoly
from example_networks import FORMS, create_abc_network, create_model_variant, create_star
from netpoly import Network, Variable


@pytest.fixture(params=["interpreter", "default", *FORMS])
def model(request):
    return create_model_variant(request.param, create_abc_network())


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        ({"B": "b7"}, "'B' has no state 'b7'.*'b0', 'b1'"),
        ({"Z": "z0"}, "no variable 'Z'.*'A', 'B', 'C'"),
        ({"Z": None}, "no variable 'Z'"),
        ({"B": ["b0", "b7"]}, "no state 'b7'"),
        ({"B": {"b7": 1}}, "no state 'b7'"),
        ({"B": {"b0": -1}}, "at least 0"),
        ({"B": {"b0": math.nan}}, "finite"),
        ({"B": {"b0": math.inf}}, "finite"),
        ({"B": {"b0": "high"}}, "finite number"),
        ({"B": [0.8, 0.2]}, "states or weights"),
        ({"B": np.array([1, 0])}, "states or weights"),
        ({"B": 0}, "no state 0"),
        (["B"], "is a dict"),
    ],
)
def test_invalid_evidence_is_rejected(evidence, message):
    with pytest.raises(netpoly.EvidenceError, match=message):
        netpoly.compile(create_abc_network()).query(evidence)


def test_unknown_targets_and_result_keys_list_the_choices():
    for call in (
        lambda: netpoly.compile(create_abc_network(), targets=["b"]),
        lambda: netpoly.compile(create_abc_network()).query()["b"],
    ):
        with pytest.raises(netpoly.EvidenceError, match=r"'b'.*'A', 'B', 'C'"):
            call()
    result = netpoly.compile(create_abc_network()).query(targets="B")
    assert (list(result), "A" in result, result.get("A")) == (["B"], False, None)
    with pytest.raises(netpoly.EvidenceError, match="'b0', 'b1'"):
        result["B"]["b7"]
    assert not hasattr(result, "necessity")


@pytest.mark.parametrize("variant", ["interpreter", "default", "table", "sliced"])
def test_evidence_outside_the_inputs_is_rejected(variant):
    model = create_model_variant(variant, create_abc_network(), inputs=["C"])
    assert model.query({"B": None, "C": "c1"})["A"]["a0"] == pytest.approx(3 / 59)
    for call in (lambda: model.query({"B": "b0"}), lambda: model.marginals([[-1, 0, 0]])):
        with pytest.raises(netpoly.EvidenceError, match="'B' is not among the inputs"):
            call()


def test_a_degree_above_1_is_rejected():
    network = Network([Variable("X", ["a", "b"], table=[1, 0.5])], "possibilistic-product")
    with pytest.raises(netpoly.EvidenceError, match="at most 1"):
        netpoly.compile(network).query({"X": {"a": 1.5}})


def test_an_integer_finding_is_a_label_not_an_index():
    model = netpoly.compile(Network([Variable("Floor", ["1", "2", "3"], table=[0.2, 0.3, 0.5])]))
    assert model.query({"Floor": 1}).log_evidence == pytest.approx(math.log(0.2))
    with pytest.raises(netpoly.EvidenceError):
        model.query({"Floor": 0})


@pytest.mark.parametrize(
    "codes",
    [[[2, 0, 0]], [[0, -2, 0]], [[0, 0]], [0, 0, 0], [[0.0, 0, 0]], [[2**32, 0, 0]], [[0, 0, 0], [0]]],
)
def test_invalid_state_codes_are_rejected(model, codes):
    with pytest.raises(netpoly.EvidenceError):
        model.marginals(codes)


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", ">i4", "u1", "u8"])
def test_codes_of_any_integer_type_and_layout(model, dtype):
    codes = np.array([[0, 0, 0], [1, 1, 1], [0, 1, 0]] * 23, dtype)
    expected = np.log([0.27, 0.336, 0.012] * 23)
    for rows, expected_logs in (
        (codes, expected),
        (np.asfortranarray(codes), expected),
        (codes[::-2], expected[::-2]),
    ):
        np.testing.assert_allclose(model.marginals(rows)[1], expected_logs)


def test_masked_codes_are_unobserved_and_columns_are_matched_by_name(model):
    masked = np.ma.array([[0, 0, 1]], np.uint8, mask=[[1, 1, 0]])
    for codes in (masked, pd.DataFrame({"C": [1], "B": [-1], "A": [-1]}), pd.DataFrame([[-1, -1, 1]])):
        assert model.marginals(codes)[0][0, 0] == pytest.approx(3 / 59)
    with pytest.raises(netpoly.EvidenceError, match="no variable 'id'"):
        model.marginals(pd.DataFrame({"id": [0], "A": [0], "B": [0]}))


def test_an_empty_batch_gives_empty_arrays(model):
    values, log_evidence = model.marginals(np.empty((0, 3), int))
    assert (values.shape, log_evidence.shape) == ((0, 6), (0,))


@pytest.mark.parametrize("missing_value", [None, math.nan, np.float32("nan"), pd.NA], ids=repr)
def test_a_series_with_missing_values_is_evidence(missing_value):
    model, row = (
        netpoly.compile(create_abc_network()),
        pd.Series({"B": missing_value, "C": "c1"}, dtype=object),
    )
    assert [run_query(row)["A"]["a0"] for run_query in (model.query, model.retract)] == pytest.approx(
        [3 / 59] * 2
    )
    assert list(model.explain("A", row)) == ["C"]


@pytest.mark.parametrize("dtype", ["i1", "i4", "i8"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("observed", [None, "X0"])
def test_kernels_decode_wide_rows_and_reject_extreme_codes(dtype, order, observed):
    star = netpoly.compile(create_star(6), form="table", observed=observed).warm()
    codes = np.random.default_rng(0).integers(-1, 2, (70, 7)).astype(dtype, order)
    codes[:, 1] = np.abs(codes[:, 1])
    expected = netpoly.interpret(create_star(6)).marginals(codes)[0]
    np.testing.assert_allclose(star.marginals(codes)[0], expected, rtol=1e-12)
    limits = np.iinfo(dtype)
    for code in (limits.min, limits.max, -2, 2, 2 ** (limits.bits // 2)):
        codes[40, 6] = code
        with pytest.raises(netpoly.EvidenceError, match=f"Row 40 of codes has {code} "):
            star.marginals(codes)
