"""`score` on an influence diagram, against `evaluate_options` row by row."""

import math
from itertools import product

import numpy as np
import polars as pl
import pytest

import netpoly
from netpoly.reference.decision_interpreter import DecisionInterpreter
from netpoly_runtime.decisions.batch import find_distinct_rows

TESTS = (None, None), ("no", None), ("no", "untested"), ("yes", "starter"), ("yes", None)


@pytest.fixture(scope="module")
def table():
    rows = product(["dead", None], ["dim", "bright", None], ["old", None], [None, "leave"], TESTS)
    columns = "engine", "lights", "battery_age", "action", "test", "test_result"
    return pl.DataFrame([(*row[:-1], *row[-1]) for row in rows] * 2, schema=columns, orient="row")


@pytest.mark.parametrize("no_forgetting", [True, False])
@pytest.mark.parametrize("is_soft", [True, False])
def test_each_row_has_the_values_of_evaluate_options(car_path, table, no_forgetting, is_soft):
    model = netpoly.compile(car_path, no_forgetting=no_forgetting).warm()
    weights = np.random.default_rng(0).random((2, len(table))) * 1e-200
    soft_columns = [
        pl.Series(f"tank={state}", weights[index]) for index, state in enumerate(model.states("tank"))
    ]
    scored = model.score(table.hstack(soft_columns if is_soft else []))
    assert ("is_optimal" in scored.columns) == (not no_forgetting)
    for row in scored.iter_rows(named=True):
        evidence = {name: row[name] for name in table.columns}
        if is_soft:
            evidence["tank"] = {state: row[f"tank={state}"] for state in model.states("tank")}
        for decision in model.decisions:
            values = {option: row[f"EU({decision}={option})"] for option in model.states(decision)}
            if decision == "test" and row["test_result"]:
                assert all(map(math.isnan, values.values()))
                assert row["best(test)"] is None
            else:
                expected = model.evaluate_options(decision, evidence)
                assert values == pytest.approx(expected, rel=1e-12)
                assert row[f"best({decision})"] == " | ".join(expected.best)


def test_lazy_and_pandas_tables_give_the_same_results(car_model, table):
    dd = pytest.importorskip("dask.dataframe")
    expected, frame = car_model.score(table), table.to_pandas()
    assert car_model.score(table.lazy()).collect().equals(expected)
    assert car_model.score(table.clear()).schema == expected.schema
    for scored in (car_model.score(frame), car_model.score(dd.from_pandas(frame, npartitions=3)).compute()):
        np.testing.assert_allclose(scored["EU(test=no)"], expected["EU(test=no)"], rtol=1e-12)
        assert scored["best(action)"].tolist() == expected["best(action)"].to_list()


def test_invalid_and_impossible_rows_are_reported(car_model):
    table = pl.DataFrame({"test": ["yes", None, "no", "maybe"], "test_result": ["ok", "ok", "ok", None]})
    with pytest.raises(netpoly.TableError, match=r"Row 1 .*'test_result'.*'test', which is not made"):
        car_model.score(table.head(2))
    with pytest.warns(netpoly.ImpossibleRowsWarning, match="1 of 4"):
        scored = car_model.score(table, on_unknown="flag")
    assert scored["best(action)"].to_list() == ["leave", None, None, None]
    assert scored["flag_reason"].is_null().to_list() == [True, False, True, False]
    probability = 0.941 * (0.99 * 0.96 + 0.01 * 0.05) + 0.059 * (0.99 * 0.03 + 0.01 * 0.01)
    np.testing.assert_allclose(scored["log_evidence"], [math.log(probability), np.nan, -np.inf, np.nan])
    with pytest.raises(netpoly.TableError, match="'explain' does not apply"):
        car_model.score(table, explain=1)
    with pytest.raises(netpoly.TableError, match="'test' is a decision"):
        car_model.score(pl.DataFrame({"test=yes": [0.5], "test=no": [0.5]}))


@pytest.mark.parametrize("column_count", [2, 12, 50])
def test_distinct_rows_restore_the_table(column_count):
    columns = np.tile(np.random.default_rng(0).integers(-1, 2, (column_count, 100), np.int8), 3)
    rows, inverse = find_distinct_rows(list(columns), [3] * column_count, 300)
    assert len(rows) == np.unique(columns, axis=1).shape[1]
    assert (columns[:, rows][:, inverse] == columns).all()


@pytest.mark.parametrize("criterion", ["optimistic", "pessimistic"])
def test_each_possibilistic_row_is_conditioned_on_its_own_evidence(criterion, without_jit):
    builder = netpoly.Builder("possibilistic-min", states=["a", "b"]).add("X", table=[1, 0.5])
    builder.add("Y", parents=["X"], table=[[1, 0.2], [0.7, 1]]).add("D", type="decision", parents=["Y"])
    builder.add("E", type="decision", parents=["D"]).add_utility("U", ["X", "D"], [[1, 0.6], [0.1, 0.9]])
    diagram = builder.add_utility("V", ["Y", "E"], [[0.8, 1], [1, 0.3]]).build()
    table = pl.DataFrame(list(product(["a", "b", None], repeat=2)), schema=["X", "Y"], orient="row")
    model, interpreter = (
        netpoly.compile(diagram, criterion=criterion),
        DecisionInterpreter(diagram, None, criterion),
    )
    for evidence, row in zip(table.to_dicts(), model.score(table).to_dicts(), strict=True):
        for decision in "DE":
            values = {option: row[f"EU({decision}={option})"] for option in "ab"}
            assert values == pytest.approx(interpreter.evaluate_options(decision, evidence))
