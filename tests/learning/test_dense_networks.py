import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import netpoly
import oracle
from netpoly.driver.component_engine import ComponentEngine
from netpoly.learning import compute_holdout_metrics, fit
from strategies import networks

pytestmark = pytest.mark.filterwarnings("ignore::netpoly.learning.LearningWarning")


def run_on_components(function, *arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ComponentEngine, "is_faster_than", lambda *_: True)
        patch.setattr("netpoly.driver.component_engine._VALUES_PER_CHUNK", 8)
        return function(*arguments, **options)


def build_grid(size):
    builder, rows = netpoly.Builder(states=["0", "1"]), [[0.8, 0.2], [0.4, 0.6], [0.5, 0.5], [0.1, 0.9]]
    for y, x in np.ndindex(size, size):
        parents = [f"{y - 1},{x}"] * (y > 0) + [f"{y},{x - 1}"] * (x > 0)
        builder.add(f"{y},{x}", parents=parents, table=rows[: 2 ** len(parents)])
    return builder.build()


@given(networks("bayesian", max_variables=5), st.integers(0, 99))
@settings(max_examples=25, deadline=None)
def test_components_give_the_general_programs_em_and_the_oracles_posteriors(sample_table, network, seed):
    table = sample_table(network, 12, 0.4, seed).vstack(sample_table(network, 1))
    options = {"iterations": 2, "weights": np.linspace(0.5, 3, len(table))}
    actual, expected = run_on_components(fit, network, table, **options), fit(network, table, **options)
    for name in network.variables:
        assert actual.table(name) == pytest.approx(expected.table(name), abs=1e-12)
    target = network.variables[seed % len(network.variables)]
    result = run_on_components(compute_holdout_metrics, network, table, target)
    for row, posterior in zip(table.to_dicts(), result.probabilities, strict=True):
        if row[target] is not None:
            expected = oracle.compute_posterior(network, row | {target: None})[0][target]
            assert posterior == pytest.approx(list(expected.values()))


def test_a_state_far_below_the_float_range_survives_a_zero():
    builder = netpoly.Builder(states=["0", "1"]).add("H", table=[0.5, 0.5])
    builder.add("copy", parents=["H"], table=np.eye(2)).add("other", parents=["copy"], table=np.eye(2))
    builder.add("witness", parents=["other"], table=[[0.5, 0.5], [1, 0]])
    for index in range(4):
        builder.add(f"rare{index}", parents=["H"], table=[[1, 1e-200], [0.5, 0.5]])
    table = pl.DataFrame({"H": [0], "witness": [1], **{f"rare{index}": [1] for index in range(4)}})
    result = run_on_components(compute_holdout_metrics, builder.build(), table, "H")
    assert result.probabilities.tolist() == [[1, 0]]
    fitted = run_on_components(fit, builder.build(), table.drop("H"), 0, 1)
    assert fitted.table("H").tolist() == [1, 0]


def test_an_impossible_row_is_reported():
    builder = netpoly.Builder(states=["0", "1"]).add("A", table=[1, 0]).add("C", table=[0.5, 0.5])
    network = builder.add("B", parents=["A"], table=np.eye(2)).build()
    table = pl.DataFrame({"A": [None, None, 0], "B": [0, 1, 1], "C": [0, 1, None]})
    with pytest.raises(netpoly.TableError, match=r"Row 1 .*Row 2 .*fixed CPTs"):
        run_on_components(fit, network, table, fixed=["A", "B"])


def test_a_grid_past_the_limits_is_fitted_and_predicted_exactly(sample_table):
    grid = build_grid(30)
    table = sample_table(grid, 200, 0.03)
    fitted = fit(grid, table, iterations=2)
    inner_tables = [fitted.table(name) for name in grid.variables if len(grid.parents(name)) == 2]
    assert np.mean(inner_tables, axis=0) == pytest.approx(grid.table("1,1"), abs=0.03)
    table = table.drop_nulls("15,15")
    row = table.filter(pl.col("15,16").is_null()).row(0, named=True)
    expected = netpoly.compile(grid, targets="15,15").query(row | {"15,15": None})["15,15"]["1"]
    posteriors = compute_holdout_metrics(grid, table, "15,15").probabilities
    assert posteriors[table["15,16"].is_null().arg_max(), 1] == pytest.approx(expected)


def test_too_many_different_components_are_refused_with_their_size(sample_table, monkeypatch):
    monkeypatch.setattr("netpoly.driver.component_engine.MAX_COMPILED_VARIABLES", 1000)
    grid = build_grid(30)
    with pytest.raises(netpoly.TooLarge, match=r"groups of up to \d+ connected variables.*limit is 1,000"):
        fit(grid, sample_table(grid, 50, 0.3))
    monkeypatch.undo()
    with pytest.raises(netpoly.TooLarge, match=r"A row lacks 899 connected variables.*entries.*emptiest"):
        fit(grid, pl.DataFrame({"29,29": [0]}))


def test_em_converges_alike_without_the_barren_variables(course_network, sample_table):
    table = sample_table(course_network, 300, 0.5)
    actual, expected = run_on_components(fit, course_network, table), fit(course_network, table)
    for name in course_network.variables:
        assert actual.table(name) == pytest.approx(expected.table(name), abs=1e-4)


def test_a_nearly_empty_row_needs_only_the_ancestors_of_its_values(sample_table):
    grid = build_grid(30)
    table = pl.concat([sample_table(grid, 3), pl.DataFrame({"3,3": ["1"], "1,2": ["0"]})], how="diagonal")
    assert fit(grid, table).table("29,29") == pytest.approx(fit(grid, table[:3]).table("29,29"))
    expected = netpoly.compile(build_grid(4)).query({"3,3": "1"})["1,2"]["1"]
    assert compute_holdout_metrics(grid, table, "1,2").probabilities[3, 1] == pytest.approx(expected)
