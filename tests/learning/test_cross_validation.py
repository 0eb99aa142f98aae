import warnings

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import netpoly
import oracle
from netpoly.learning import compute_holdout_metrics, cross_validate, fit, learn
from netpoly.learning.evaluation.metrics import compute_metrics
from netpoly.learning.evaluation.prediction import predict_posteriors
from strategies import networks

pytestmark = pytest.mark.filterwarnings("ignore::netpoly.learning.LearningWarning")


def test_metrics_match_hand_computed_values():
    yes = np.array([0.15, 0.15, 0.85, 0.85, 0.65])
    metrics = compute_metrics(np.column_stack([1 - yes, yes]), np.array([0, 1, 1, 1, 0]), np.zeros(5))
    assert metrics.accuracy == 0.6
    assert metrics.auc == pytest.approx(4.5 / 6)
    assert metrics.log_loss == pytest.approx(-np.log([0.85, 0.15, 0.85, 0.85, 0.35]).mean())
    assert metrics.calibration_error == pytest.approx((2 * 0.35 + 0.65 + 2 * 0.15) / 5)


@given(networks("bayesian", max_variables=5), st.data())
@settings(max_examples=40)
def test_posteriors_match_the_oracle(sample_table, network, data):
    target, table = (
        data.draw(st.sampled_from(network.variables)),
        sample_table(network, 6, missing_fraction=0.25),
    )
    codes = [
        [-1 if value is None else network.states(name).index(value) for value in table[name]]
        for name in table.columns
    ]
    expected = [
        list(oracle.compute_posterior(network, row | {target: None})[0][target].values())
        for row in table.to_dicts()
    ]
    assert predict_posteriors(network, target, np.array(codes, np.int8)) == pytest.approx(np.array(expected))


def test_each_fold_is_predicted_by_a_network_learnt_without_it():
    random = np.random.default_rng(0)
    table = pl.DataFrame({"x": random.normal(size=200), "noise": random.normal(size=200)})
    table = table.with_columns(y=pl.col("x") + random.normal(size=200) > 0)
    result = cross_validate(table, "y", folds=3)
    for fold in range(3):
        is_test_row = result.folds == fold
        scored = netpoly.interpret(learn(table.filter(~is_test_row), target="y")).score(
            table.filter(is_test_row), "y"
        )
        assert result.probabilities[is_test_row, 1] == pytest.approx(scored["y=True"].to_numpy())
    assert result.network.log_loss < result.base_rate.log_loss
    assert result.base_rate.auc == 0.5


def test_noise_does_not_beat_the_base_rate():
    random = np.random.default_rng(0)
    table = pl.DataFrame(random.normal(size=(100, 60))).with_columns(y=random.random(100) < 0.5)
    result = cross_validate(table, "y")
    assert result.network.log_loss >= result.base_rate.log_loss - 0.01


def test_missing_values_rare_states_and_a_given_structure(course_network, sample_table):
    table = sample_table(course_network, 600, missing_fraction=0.1)
    rare = table.with_columns(Java=pl.when(pl.int_range(600) == 0).then(pl.lit("absent")).otherwise("Java"))
    for result in (cross_validate(rare, "Web", 2), cross_validate(table, "Web", 2, structure=course_network)):
        assert (result.folds < 0).tolist() == table["Web"].is_null().to_list()
        assert "only for training" in str(result)
        assert result.network.auc > 0.85


@pytest.mark.parametrize(
    ("values", "message"), [("ab", "too few for 5 folds"), ("aaaaaa", "nothing to predict")]
)
def test_an_unusable_target_is_rejected(values, message):
    with pytest.raises(netpoly.TableError, match=message):
        cross_validate(pl.DataFrame({"y": list(values)}), "y")


def test_row_numbers_do_not_leak_a_sorted_target():
    table = pl.DataFrame({"row": range(100), "y": ["a"] * 50 + ["b"] * 50})
    assert cross_validate(table, "y", order=["y"]).network.auc == 0.5


@pytest.mark.parametrize("variable_count", [6, 120])
def test_incomplete_rows_in_a_small_and_in_a_large_network(sample_table, variable_count):
    random, builder = np.random.default_rng(0), netpoly.Builder(states=["a", "b", "c"])
    for index in range(variable_count):
        parents = [f"v{parent}" for parent in random.choice(index, min(index, 2), replace=False)]
        builder.add(f"v{index}", parents=parents, table=random.dirichlet([1] * 3, 3 ** len(parents)))
    network = builder.build()
    stages = set()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "EM.* stopped")
        learnt = learn(
            sample_table(network, 3000, missing_fraction=0.05),
            network.variables,
            progress=lambda stage, *_: stages.add(stage),
        )
    assert ("Grouping rows" in stages) == (variable_count > 6)
    assert learnt.table("v1") == pytest.approx(network.table("v1"), abs=0.1)

    codes = np.where(np.eye(variable_count, dtype=bool), -1, 0).astype(np.int8)
    batch_posteriors = predict_posteriors(network, "v1", np.tile(codes, 300))
    assert batch_posteriors[:variable_count] == pytest.approx(predict_posteriors(network, "v1", codes))


def test_a_value_seen_only_in_its_test_fold_is_counted():
    table = pl.DataFrame({"age": [22] + [15, 16, 17] * 20, "y": ["a"] + ["a", "a", "b"] * 20})
    result = cross_validate(table, "y")
    assert result.unknown_count == 1
    assert "treated as missing: 1" in str(result)
    assert result.probabilities[0] == pytest.approx([2 / 3, 1 / 3], abs=0.03)


def test_given_cpts_reach_the_folds_only_if_declared_independent():
    noise = np.random.default_rng(0).choice(["a", "b", "c"], (60, 4))
    table = pl.DataFrame(noise, ["x0", "x1", "x2", "y"])
    overfitted = learn(table, required=[(f"x{index}", "y") for index in range(3)], pseudocount=0.01)
    for prior in ({"trust": 50}, {"pseudocount": {"y": 50 * overfitted.table("y")}}):
        with pytest.raises(netpoly.NetpolyError, match="independent=True"):
            cross_validate(table, "y", structure=overfitted, **prior)
        assert cross_validate(table, "y", structure=overfitted, independent=True, **prior).network.auc > 0.75
    # With a hidden parent, the given CPT would be both the centre of the prior and EM's initial value.
    table = table.drop("x2")
    shuffled = fit(overfitted, table.with_columns(pl.col("y").shuffle(0)), iterations=2)
    first, second = (cross_validate(table, "y", structure=s, iterations=2) for s in (overfitted, shuffled))
    assert first.network == second.network


@pytest.mark.parametrize("option", [{"max_parents": 1}, {"cuts": {"Web": 1}}, {"bootstrap": 100}])
def test_a_given_structure_rejects_options_that_would_have_no_effect(course_network, sample_table, option):
    with pytest.raises(netpoly.NetpolyError, match="There is no option"):
        cross_validate(sample_table(course_network, 20), "Web", structure=course_network, **option)


def test_holdout_metrics_use_the_given_tables(course_network, sample_table):
    table = sample_table(course_network, 300, missing_fraction=0.1)
    model = netpoly.compile(course_network, targets="Math")
    expected = netpoly.interpret(course_network).score(table.drop("Web"), "Web")["Web=pass"].to_numpy()
    is_labelled, index = table["Web"].is_not_null().to_numpy(), course_network.states("Web").index("pass")
    for source in (course_network, model):
        result = compute_holdout_metrics(source, table, "Web")
        assert result.probabilities[is_labelled, index] == pytest.approx(expected[is_labelled])
        assert result.network.accuracy == ((table["Web"] == "pass") == pl.Series(expected > 0.5)).mean()
    with pytest.raises(netpoly.ModelError, match="all its tables"):
        compute_holdout_metrics(course_network.arcs, table, "Web")
