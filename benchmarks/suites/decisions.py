"""Influence diagrams: one solution with evidence, and a row of a table, against pyAgrum."""

from functools import partial
from math import isclose
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import networkx as nx
import numpy as np
import polars as pl
import pyagrum

import netpoly
from benchmarks.harness import Cell, Options, Report, Table, Target
from benchmarks.harness.isolation import MeasurementError, run_isolated
from benchmarks.harness.timing import log_durations, measure_best_time, measure_interleaved
from netpoly.network.diagram import InfluenceDiagram

CAR = Path(__file__).resolve().parents[2] / "examples" / "car_repair.toml"
FILES = {"oil": "oil_wildcatter.xml", "asia": "decision_asia.xml", "pig breeding": "pig_breeding.bifxml"}
ROW_COUNT, CASE_COUNT, OBSERVED_FRACTION = 200_000, 20, 0.5
TOLERANCE = 1e-5
"""pyAgrum's reader rounds the tables."""

METHOD = f"""\
One core, no-forgetting, values checked against pyAgrum's first. The evidence is a sample of the variables
that depend on no decision, each observed in half of the rows. pyAgrum reuses one inference object, and its
time per row is one solution. `score` values every option of every decision in a Polars table of
{ROW_COUNT:,} rows, and solves each distinct row once. The decisions and utilities of `alarm` are synthetic.
"""


def run_suite(options: Options) -> Report:
    diagrams = {
        name: netpoly.read(options.data / "decision" / file_name) for name, file_name in FILES.items()
    }
    diagrams |= {"car": netpoly.read(CAR), "alarm": _build_treatment(options.get_network_path("alarm"))}
    rows: list[list[Cell]] = []
    targets = []
    for name in log_durations(options.select_networks(list(diagrams))):
        peer, solution, row, distinct_count = run_isolated(partial(_time_diagram, diagrams[name]), options)
        rows.append([name, peer, solution, peer / solution, distinct_count, row, peer / row])
        targets += [
            Target(f"One solution of {name} with evidence, against pyAgrum", peer / solution, at_least=10),
            Target(f"A row of decisions on {name}, against pyAgrum", peer / row, at_least=1000),
        ]
    columns = [
        "Diagram",
        "pyAgrum, µs",
        "`solve_decisions`, µs",
        "Ratio",
        "Distinct rows",
        "Row, µs",
        "Row ratio",
    ]
    return Report("Influence diagrams", METHOD, [Table(columns, rows)], targets)


def _build_treatment(path: Path) -> Any:
    """Add two decisions in sequence. Each sees a reading, and has a utility that depends on a fault."""
    network, rng = netpoly.read(path), np.random.default_rng(0)
    builder = netpoly.Builder.from_network(network)
    for name, parents, fault in (("fluids", ["CVP"], "HYPOVOLEMIA"), ("drug", ["fluids", "BP"], "LVFAILURE")):
        builder.add(name, ["none", "low", "high"], type="decision", parents=parents)
        builder.add_utility(f"{name}_outcome", [fault, name], rng.uniform(-100, 100, (2, 3)).round())
    return builder.build()


def _time_diagram(diagram: InfluenceDiagram) -> tuple[float, float, float, int]:
    """Return the microseconds of pyAgrum, of a solution and of a row, and the number of distinct rows."""
    model: Any = netpoly.compile(diagram, no_forgetting=True).warm()
    table = _sample_table(diagram)
    cases = [
        {name: state for name, state in row.items() if state} for row in table.head(CASE_COUNT).to_dicts()
    ]
    with TemporaryDirectory() as directory:
        netpoly.write(diagram, path := Path(directory, "diagram.bifxml"))
        peer_diagram = pyagrum.loadID(str(path))
    inference = pyagrum.ShaferShenoyLIMIDInference(peer_diagram)
    inference.addNoForgettingAssumption(list(model.decisions))

    def solve_with_peer(evidence: dict[str, str]) -> float:
        inference.setEvidence(evidence)
        inference.makeInference()
        return inference.MEU()["mean"]

    decision = model.decisions[0]
    option = model.states(decision)[0]
    scored = model.score(table)[f"EU({decision}={option})"]
    for evidence, option_value in zip(cases, scored, strict=False):
        pairs = (
            (model.solve_decisions(evidence).expected_utility, evidence),
            (option_value, evidence | {decision: option}),
        )
        for value, findings in pairs:
            if not isclose(
                value, expected := solve_with_peer(findings), rel_tol=TOLERANCE, abs_tol=TOLERANCE
            ):
                raise MeasurementError(f"netpoly has {value} and pyAgrum {expected} for {findings}")
    peer, solution, rows = measure_interleaved(
        partial(measure_best_time, lambda: [solve_with_peer(evidence) for evidence in cases]),
        partial(measure_best_time, lambda: [model.solve_decisions(evidence) for evidence in cases]),
        partial(measure_best_time, lambda: model.score(table, threads=1)),
        rounds=3,
    )
    return 1e6 * peer / CASE_COUNT, 1e6 * solution / CASE_COUNT, 1e6 * rows / ROW_COUNT, table.n_unique()


def _sample_table(diagram: InfluenceDiagram) -> pl.DataFrame:
    graph, rng = diagram.network.to_networkx(), np.random.default_rng(0)
    excluded = set(diagram.decisions).union(*(nx.descendants(graph, name) for name in diagram.decisions))
    sample = netpoly.compile(diagram.network).sample(ROW_COUNT, seed=0)
    return sample.select(
        pl.when(pl.Series(rng.random(ROW_COUNT) < OBSERVED_FRACTION)).then(pl.col(name).cast(pl.String))
        for name in diagram.variables
        if name not in excluded
    )
