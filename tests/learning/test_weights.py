import numpy as np
import pandas as pd
import polars as pl
import pytest

import netpoly
from netpoly.learning import (
    bootstrap_arcs,
    compute_holdout_metrics,
    compute_score,
    cross_validate,
    fit,
    learn,
)

pytestmark = pytest.mark.filterwarnings("ignore::netpoly.learning.LearningWarning")


def repeat_rows(table):
    return table[np.repeat(np.arange(len(table)), table["count"])].drop("count")


def assert_same_network(actual, expected):
    assert actual.arcs == expected.arcs
    for name in expected.variables:
        assert actual.states(name) == expected.states(name)
        assert actual.table(name) == pytest.approx(expected.table(name), abs=1e-9)


@pytest.fixture(params=[0, 0.1])
def table(request, course_network, sample_table):
    random = np.random.default_rng(0)
    return sample_table(course_network, 400, request.param).with_columns(count=random.integers(0, 6, 400))


def test_fit_counts_weighted_rows_like_repeated_rows(course_network, table):
    expected = fit(course_network, repeat_rows(table))
    assert_same_network(fit(course_network, table, weights="count"), expected)
    assert_same_network(fit(course_network, table.drop("count"), weights=table["count"]), expected)
    halved = fit(course_network, table.drop("count"), 0.5, weights=table["count"] / 2)
    assert_same_network(halved, expected)


@pytest.mark.parametrize("algorithm", ["hill-climbing", "tan", "chow-liu", "pc"])
def test_learn_counts_weighted_rows_like_repeated_rows(table, algorithm):
    hours = np.random.default_rng(1).normal(size=400) + 2 * table["Web"].eq_missing("pass").to_numpy()
    table = table.with_columns(hours=hours, rare=pl.when(pl.col("count") == 0).then(1).otherwise(0))
    options = {"algorithm": algorithm, "target": None if algorithm == "chow-liu" else "Web"}
    actual = learn(table, weights="count", **options)
    assert_same_network(actual, learn(repeat_rows(table), **options))
    assert actual.states("rare") == ("0",)


def test_fractional_weights_reach_the_search_and_the_imputation(table):
    network = learn(table.drop("count"), weights=table["count"] * 2.5)
    assert {"Web", "Android"} in list(map(set, network.arcs))
    assert len(learn(table.drop("count"), weights=table["count"] / 100).arcs) < len(network.arcs)


def test_validation_counts_weighted_rows_like_repeated_rows(course_network, table):
    for validate in (
        lambda rows, **options: cross_validate(rows, "Web", 2, restarts=0, **options),
        lambda rows, **options: cross_validate(rows, "Web", 2, structure=course_network.arcs, **options),
        lambda rows, **options: compute_holdout_metrics(course_network, rows, "Web", **options),
    ):
        actual, expected = validate(table, weights="count"), validate(repeat_rows(table))
        for metric in ("accuracy", "auc", "log_loss", "calibration_error"):
            assert getattr(actual.network, metric) == pytest.approx(getattr(expected.network, metric))
            assert getattr(actual.base_rate, metric) == pytest.approx(getattr(expected.base_rate, metric))
        is_skipped = (table["Web"].is_null() | (table["count"] == 0)).to_list()
        assert np.isnan(actual.probabilities[:, 0]).tolist() == (actual.folds < 0).tolist() == is_skipped


@pytest.mark.parametrize("scale", [1, 10**9])
def test_a_table_of_counts_is_divided_among_the_folds(scale):
    counts = pl.DataFrame({"x": list("aabb"), "y": list("uvuv"), "n": np.array([90, 10, 10, 90]) * scale})
    assert cross_validate(counts, "y", weights="n").network.accuracy == pytest.approx(0.9)


def test_scores_and_bootstrap_count_weighted_rows_like_repeated_rows(course_network, table):
    assert bootstrap_arcs(table, 2, weights="count").equals(bootstrap_arcs(repeat_rows(table), 2))
    table = table.drop_nulls()
    assert compute_score(course_network, table, weights="count") == pytest.approx(
        compute_score(course_network, repeat_rows(table))
    )


def test_distinct_rows_with_counts_are_no_identifiers():
    table = pd.DataFrame({"town": [f"town {index}" for index in range(20)], 7: 30})
    assert len(learn(table, weights=7).states("town")) == 20


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("negative", r"cases\.csv: Row 3: the weight must be"),
        ("empty", "Row 2: the weight"),
        ("text", "Row 3: the weight"),
        ("absent", "no column 'absent'"),
        ("x", "'x' has the weights"),
        ([1], r"shape \(1,\)"),
        ([0, 0], "All weights are zero"),
        ([1e300, 1], "the limit is"),
        (["a", "b"], "a number for each row"),
    ],
)
def test_invalid_weights_are_named(tmp_path, weights, message):
    (path := tmp_path / "cases.csv").write_text("x,y,negative,empty,text\na,u,1,,1\nb,v,-1,2,many\n")
    with pytest.raises(netpoly.TableError, match=message):
        fit([("x", "y")], path, weights=weights)
