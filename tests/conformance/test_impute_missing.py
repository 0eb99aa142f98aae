"""`impute_missing`: the filled states against enumeration, and the types of the columns."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import netpoly
import oracle
import strategies
from example_networks import create_abc_network
from netpoly import Builder, TableError, TooLarge
from netpoly_runtime.errors import ImpossibleRowsWarning
from netpoly_runtime.queries.context import QueryContext

pytestmark = pytest.mark.usefixtures("without_jit")


def raise_too_large(*_):
    raise TooLarge


@pytest.mark.parametrize("kind", strategies.KINDS)
@pytest.mark.parametrize("method", ["traceback", "enumeration", "deferred"])
@settings(max_examples=6)
@given(data=st.data())
def test_filled_cells_are_jointly_best(kind, method, data):
    network = data.draw(strategies.networks(kind, max_variables=5))
    names = data.draw(st.permutations(network.variables))[data.draw(st.integers(0, 2)) :] or ["V0"]
    cells = {name: st.none() | st.sampled_from(network.states(name)) for name in names}
    rows = data.draw(st.lists(st.fixed_dictionaries(cells), min_size=3, max_size=3))
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        if method == "deferred":
            patch.setattr("netpoly.driver.cached_compile._DEFERRAL_TERM_THRESHOLD", -1)
        if method == "enumeration":
            get_engine = QueryContext.get_engine
            patch.setattr(
                QueryContext,
                "get_engine",
                lambda *args: (raise_too_large if args[2].has_traceback else get_engine)(*args),
            )
        model = netpoly.compile(network, targets=names[:1], inputs=names[: 1 + (method == "deferred")])
        filled = model.impute_missing(pl.DataFrame(rows, dict.fromkeys(names, pl.String)))

    add, _ = oracle.get_operations(kind)
    for row, actual in zip(rows, filled.rows(), strict=True):
        terms = {}
        for states, value in oracle.compute_joint(network, row).items():
            terms.setdefault(tuple(states[network.variables.index(name)] for name in names), []).append(value)
        if best := max(map(add, terms.values())):
            assert add(terms[actual]) == pytest.approx(best)
        else:
            assert actual == tuple(map(row.get, names))


@pytest.fixture(scope="module")
def model():
    """Each variable's last state is the most probable."""
    builder = Builder().add("text", ["a", "b"], table=[0.4, 0.6]).add("floor", ["1", "3"], table=[0.4, 0.6])
    builder.add("flag", ["FALSE", "TRUE"], table=[0.4, 0.6])
    builder.add("size", ["small", "medium", "large"], table=[0.2, 0.3, 0.5], cuts=[10, 15])
    return netpoly.compile(builder.build())


@pytest.mark.parametrize(
    ("name", "cells", "dtype", "expected"),
    [
        ("text", ["a", None], object, "b"),
        ("text", ["a", None], "string", "b"),
        ("text", ["a", None], "category", "b"),
        ("text", ["A", None], pd.CategoricalDtype(["B", "A"], ordered=True), "B"),
        ("floor", [1, None], "Int8", 3),
        ("floor", [1, None], "float32", 3),
        ("floor", [1, None], "category", 3),
        ("floor", [1, None], object, 3),
        ("floor", [1, None], "int64[pyarrow]", 3),
        ("flag", [False, None], "boolean", True),
        ("flag", [False, None], object, True),
        ("size", [3.5, None], float, 17.5),
        ("size", [3, None], "UInt8", 17),
        ("size", ["small", None], "string", "large"),
        ("size", ["3,5", None], "string", "17,5"),
    ],
)
def test_types_are_kept(model, name, cells, dtype, expected):
    table = pd.DataFrame({"id": [None, 1.0], name: pd.Series(cells, dtype=dtype)}).set_axis([7, 7])
    original, filled = table.copy(), model.impute_missing(table)
    pd.testing.assert_frame_equal(table, original)
    pd.testing.assert_frame_equal(filled[["id"]], table[["id"]])
    assert filled[name].tolist() == [cells[0], expected]
    assert filled[name].dtype.name == table[name].dtype.name

    arrow = pa.Table.from_pandas(table, preserve_index=False)
    filled = model.impute_missing(arrow)
    assert (filled.schema, filled[name].to_pylist()) == (arrow.schema, [cells[0], expected])
    if cells[0] != "A":  # Polars does not keep an unused category.
        polars = pl.from_arrow(arrow)
        filled = model.impute_missing(polars)
        assert (filled.schema, filled[name].to_list()) == (polars.schema, [cells[0], expected])


@pytest.mark.parametrize(
    ("first", "options", "expected"),
    [
        ("3", {}, "17.5"),
        ("3,5", {}, "17,5"),
        ("3", {"decimal": ","}, "17,5"),
        ("small", {}, "large"),
        ("-99", {"missing": -99}, "large"),
    ],
)
def test_all_batches_of_a_text_column_have_one_format(model, first, options, expected):
    table = pd.DataFrame({"size": [first, None, None, None]}, dtype="string")
    lazy = model.impute_missing(dd.from_pandas(table, 2), **options).compute(scheduler="sync")
    assert lazy["size"].tolist() == model.impute_missing(table, **options)["size"].tolist()
    assert lazy["size"].tolist()[1:] == [expected] * 3


def test_a_missing_value_does_not_change_the_type_of_filled_cells(model):
    table = pd.DataFrame({"size": [3.5, "?"]})
    assert model.impute_missing(table, missing="?")["size"].tolist() == [3.5, 17.5]


def test_an_entirely_empty_column_becomes_text_if_it_must(model):
    table = pd.DataFrame({"text": [np.nan], "floor": [np.nan]})
    assert model.impute_missing(table).to_numpy().tolist() == [["b", 3.0]]
    assert model.impute_missing(pl.LazyFrame({"text": [None]})).collect().rows() == [("b",)]
    assert model.impute_missing(pa.table({"text": [None]})).to_pylist() == [{"text": "b"}]


def test_a_type_that_cannot_hold_the_state_is_an_error(model):
    with pytest.raises(TableError, match=r"'text' .* cannot hold the state 'b'"):
        model.impute_missing(pl.DataFrame({"text": ["a", None]}, {"text": pl.Enum(["a"])}))


def test_options_and_dask(model):
    table = pd.DataFrame({"letter": ["a", "?", "", None], "floor": [1, np.nan, 1, 1], "flag": "x"})
    options = {"columns": {"letter": "text"}, "missing": "?", "ignore": "flag"}
    expected = [["a", 1, "x"], ["b", 3, "x"], ["b", 1, "x"], ["b", 1, "x"]]
    assert model.impute_missing(table, **options).to_numpy().tolist() == expected
    lazy = model.impute_missing(dd.from_pandas(table, 2), **options)
    assert lazy.compute(scheduler="sync").to_numpy().tolist() == expected


def test_impossible_rows_and_invalid_cells():
    model = netpoly.compile(create_abc_network())
    table = pl.DataFrame({"A": [None, None], "B": ["b0", "b0"], "C": ["c1", "c0"]})
    with pytest.warns(ImpossibleRowsWarning, match="1 of 2 rows .* were not filled"):
        assert model.impute_missing(table)["A"].to_list() == [None, "a0"]
    with pytest.raises(TableError, match="no state 'b7'"):
        model.impute_missing(pl.DataFrame({"B": ["b7"]}))
    with pytest.raises(TableError, match="only hard evidence"):
        model.impute_missing(pl.DataFrame({"B=b0": [0.5], "B=b1": [0.2]}))


def test_score_flags_an_empty_cell_of_an_observed_variable():
    model = netpoly.compile(create_abc_network(), targets=["A"], observed=["B"])
    scored = model.score(pl.DataFrame({"B": ["b0", None, "b7"]}), on_unknown="flag")
    assert scored["A=a0"].to_list() == pytest.approx([27 / 41, np.nan, np.nan], nan_ok=True)
    assert scored["flag_reason"][0] is None
    assert "needs exactly one state for 'B'" in scored["flag_reason"][1]
    assert "no state 'b7'" in scored["flag_reason"][2]
