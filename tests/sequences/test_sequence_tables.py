"""From the rows of a table to sequences and back, in every table library."""

import datetime

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import netpoly
from netpoly_runtime.sequences import sweeps
from sequence_cases import create_pump

NOISE = ["quiet", "loud", None, "loud"]


@pytest.fixture(scope="module")
def model():
    return netpoly.compile(create_pump())


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    units = np.array(["a", "b", "c", "d", "e"])[rng.integers(5, size=40)]
    noise = [NOISE[index] for index in rng.integers(4, size=40)]
    return pl.DataFrame(
        {"unit": units, "site": rng.integers(2, size=40), "time": rng.integers(9, size=40), "noise": noise}
    )


def query_unrolled(findings, step, step_count=None):
    """Return P(wear=high) at `step`, and the log evidence."""
    unrolled = netpoly.interpret(create_pump().unroll(step_count or len(findings)))
    result = unrolled.query({f"noise[{index}]": state for index, state in enumerate(findings)})
    return result[f"wear[{step}]"]["high"], result.log_evidence


@pytest.mark.parametrize("order", [None, "time", ["site", "time"]])
@pytest.mark.parametrize("sequence", [None, "unit", ["unit", "site"]])
def test_rows_are_grouped_and_sorted_stably(model, table, sequence, order):
    indexed = table.with_row_index()
    ordered = indexed.sort(order, maintain_order=True) if order else indexed
    groups = ordered.partition_by(sequence) if sequence else [ordered]
    expected = pl.concat([model.filter_sequences(group, "wear") for group in groups]).sort("index")
    assert_frame_equal(model.filter_sequences(indexed, "wear", sequence=sequence, order=order), expected)


@pytest.mark.parametrize("method", ["filter", "smooth", "decode", "predict"])
def test_libraries_agree(model, table, method):
    def score(source):
        return getattr(model, f"{method}_sequences")(source, "wear", sequence="unit", order="time")

    expected, frame = score(table), table.to_pandas().set_axis(range(100, 140))
    assert_frame_equal(score(table.lazy()).collect(), expected)
    assert_frame_equal(pl.from_arrow(score(table.to_arrow())), expected)
    assert_frame_equal(pl.from_pandas(score(frame)), expected)
    computed = score(dd.from_pandas(frame, npartitions=3)).compute()
    if method == "predict":
        computed, expected = computed.sort_values("unit"), expected.sort("unit")
    else:
        assert computed.index.equals(frame.index)
    assert_frame_equal(pl.from_pandas(computed), expected)


@pytest.mark.parametrize(("partition_count", "sequence"), [(1, "unit"), (7, None), (7, ["unit", "site"])])
def test_dask_keeps_the_order_of_rows(model, table, partition_count, sequence):
    frame = table.to_pandas()
    lazy = model.smooth_sequences(
        dd.from_pandas(frame, npartitions=partition_count), sequence=sequence, best=True
    )
    assert lazy.npartitions == partition_count
    expected = model.smooth_sequences(table, sequence=sequence, best=True)
    assert_frame_equal(pl.from_pandas(lazy.compute()), expected)


@pytest.mark.parametrize(
    "times",
    [
        ["2", "10", "11.5"],
        ["2024-01-31", "2024-02-01 08:00", "2024-02-01T09:00"],
        ["visit 2", "visit 10", "visit 11"],
        ["visit-2", "visit-10", "visit-11"],
        ["day -10", "day -2", "day -1"],
        ["2019-12", "2020-01", "2020-02"],
        ["08:30", "09:00:01", "23:00"],
        [datetime.date(2023, 12, 31), datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)],
        [2**60, 2**60 + 1, 2**60 + 2],
        pd.date_range("2024-03-31", periods=3, freq="ns", tz="Europe/Paris"),
        pd.Categorical(["spring", "autumn", "winter"], ["spring", "autumn", "winter"], ordered=True),
    ],
)
def test_order_follows_the_value_of_a_cell(model, times):
    frame = pd.DataFrame({"time": times, "noise": ["quiet", "loud", "loud"]})
    expected = model.filter_sequences(frame)["wear=high"].tolist()[::-1]
    assert model.filter_sequences(frame[::-1], order="time")["wear=high"].tolist() == expected
    converted = pl.from_pandas(frame[::-1])
    if isinstance(times, pd.Categorical):
        converted = converted.cast({"time": pl.Enum([*times.categories])})
    assert model.filter_sequences(converted, order="time")["wear=high"].to_list() == expected


def test_skipped_steps_are_unobserved(model):
    table = pl.DataFrame({"day": [4, 1], "noise": ["loud", "quiet"]})
    smoothed, findings = (
        model.smooth_sequences(table, "wear", step="day"),
        [None, "quiet", None, None, "loud"],
    )
    expected = [query_unrolled(findings, 4), query_unrolled(findings, 1)]
    np.testing.assert_allclose(smoothed.select("wear=high", "log_evidence").to_numpy(), expected)


def test_prediction(model):
    table = pl.DataFrame({"unit": ["b", "a", "b"], "noise": ["loud", "quiet", "loud"]})
    predicted = model.predict_sequences(table, "wear", sequence="unit", step_count=2)
    assert predicted.select("unit", "steps_ahead").rows() == [("b", 1), ("b", 2), ("a", 1), ("a", 2)]
    cases = [(["loud"] * 2, 2), (["loud"] * 2, 3), (["quiet"], 1), (["quiet"], 2)]
    expected = [query_unrolled(findings, step, step + 1) for findings, step in cases]
    np.testing.assert_allclose(predicted.select("wear=high", "log_evidence").to_numpy(), expected)
    assert model.predict_sequences(table, "wear").columns[0] == "steps_ahead"


def test_prediction_reads_the_history_of_its_target(model):
    table = pl.DataFrame({"noise": ["loud", "loud"]})
    expected = netpoly.interpret(create_pump().unroll(3)).query({"noise[0]": "loud", "noise[1]": "loud"})
    for predicted in (
        model.predict_sequences(table, "noise"),
        netpoly.compile(create_pump(), targets="noise", inputs="noise").predict_sequences(table),
    ):
        assert predicted["noise=loud"][0] == pytest.approx(expected["noise[2]"]["loud"])


@pytest.mark.parametrize(
    "units",
    [pd.Series([1, "x", 1.0]), pl.Series([2**100, 1, 2**100], dtype=pl.Int128)],
    ids=["mixed", "int128"],
)
def test_equal_identifiers_are_one_sequence(model, units):
    library = pd if isinstance(units, pd.Series) else pl
    table = library.DataFrame({"unit": units, "noise": ["loud", "quiet", "loud"]})
    assert len(model.predict_sequences(table, sequence=["unit", "unit"])) == 2


@pytest.mark.parametrize("dtype", ["string", "category", object])
def test_empty_string_is_no_identifier(model, dtype):
    table = pd.DataFrame({"unit": pd.Series([7, ""], dtype=dtype), "noise": "loud"})
    with pytest.raises(netpoly.TableError, match=r"Row 1 .* empty"):
        model.filter_sequences(table, sequence="unit")


def test_options_of_score(model):
    table = pl.DataFrame({"sound": ["loud", "?", "hum", "loud"]})
    options = {"columns": {"sound": "noise"}, "missing": "?", "best": True, "mpe": True}
    flagged = model.smooth_sequences(table, "wear", on_unknown="flag", **options)
    assert flagged["wear=high"][3] == pytest.approx(query_unrolled(["loud", None, None, "loud"], 3)[0])
    assert np.isnan(flagged["wear=high"][2]) and flagged["flag_reason"].is_null().to_list() == [1, 1, 0, 1]
    assert flagged.select("best(wear)", "mpe(wear)").rows()[2:] == [(None, None), ("high", "high")]
    with pytest.raises(netpoly.TableError, match=r"Row 2 .*'hum'"):
        model.smooth_sequences(table, "wear", **options)


def test_impossible_sequence_leaves_the_others():
    model = netpoly.compile(create_pump())
    table = pl.DataFrame({"unit": [1, 1, 1, 2], "wear": ["high", "low", None, "low"]})
    with pytest.warns(netpoly.ImpossibleRowsWarning, match="2 of 4"):
        filtered = model.filter_sequences(table, sequence="unit")
    np.testing.assert_allclose(filtered["noise=loud"], [0.7, np.nan, np.nan, 0.2])
    with pytest.warns(netpoly.ImpossibleRowsWarning, match="3 of 4"):
        assert model.decode_sequences(table, sequence="unit")["mpe(noise)"].to_list() == [None] * 3 + [
            "quiet"
        ]


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        ([0, 0], {"step": "time"}, "already has a row for step 0"),
        ([0, -1], {"step": "time"}, "Row 1 .* not -1"),
        ([0.5, 1.0], {"step": "time"}, "not 0.5"),
        ([0, 10**12], {"step": "time"}, "skipped or predicted steps"),
        ([0, None], {"order": "time"}, "Row 1 .* empty"),
        ([0.0, np.nan], {"sequence": "time"}, "Row 1 .* empty"),
        (["03/01/2024", "02/02/2024"], {"order": "time"}, "order is not known"),
        (["a", ""], {"sequence": "time"}, "Row 1 .* empty"),
        (["12-01", "01-15"], {"order": "time"}, "order is not known"),
        ([0, 1], {"order": "time", "step": "time"}, "only one"),
        ([0, 1], {"sequence": "tme"}, "no column 'tme'"),
        ([0, 1], {"explain": 1}, "explain does not apply"),
        ([0, 1], {"mpe": True}, "decode_sequences"),
    ],
)
def test_invalid_tables(model, times, options, message):
    with pytest.raises(netpoly.NetpolyError, match=message):
        model.filter_sequences(pl.DataFrame({"time": times, "noise": ["loud", "quiet"]}), **options)


def test_thread_count_changes_no_result(model, monkeypatch):
    monkeypatch.setattr(sweeps, "_MAX_STEPS_PER_CHUNK", 500)
    monkeypatch.setattr(sweeps, "_SECONDS_PER_TERM", 1e-8)
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {"unit": np.sort(rng.integers(900, size=9000)), "noise": rng.choice(NOISE[:2], 9000)}
    )
    model.warm()
    results = [model.smooth_sequences(table, sequence="unit", threads=count) for count in (1, 3)]
    assert results[0].equals(results[1])
    last = table.filter(unit=table["unit"][-1])
    assert results[0]["wear=high"][-1] == pytest.approx(query_unrolled(last["noise"], len(last) - 1)[0])
