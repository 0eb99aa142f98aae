"""Dynamic networks, against hmmlearn and pyAgrum."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

import netpoly
from benchmarks.harness import Cell, Options, Report, Table, Target
from benchmarks.harness.isolation import run_isolated
from benchmarks.harness.timing import measure_best_time, measure_interleaved, measure_seconds

LONG_LENGTH, SHORT_COUNT, SHORT_LENGTHS = 1_000_000, 100_000, (5, 15)
PEER_SHORT_COUNT, PEER_LENGTH, ITERATION_COUNT = 10_000, 2_000, 5

METHOD = f"""\
Synthetic hidden Markov models with 8 symbols, and a synthetic network of 3 coupled binary chains with a
sensor each. netpoly's time runs from a Polars table with Enum columns to the table of results. hmmlearn gets
integer arrays, in its scaling mode. Short sequences have {SHORT_LENGTHS[0]} to {SHORT_LENGTHS[1]} steps.
EM runs {ITERATION_COUNT} iterations, with netpoly's compilation of the step included. The peers' time is
linear, so hmmlearn is timed on the first {PEER_SHORT_COUNT:,} short sequences, and pyAgrum's `KTBNInference`
on the first {PEER_LENGTH:,} steps. One core, after a first call; answers are checked first.
"""

Measurement = tuple[str, str, float, float, float]
"""The task, the peer, netpoly's and the peer's nanoseconds per step, and the target for their ratio."""


def run_suite(options: Options) -> Report:
    rows: list[list[Cell]] = []
    targets = []
    for measure in (_measure_long_sequences, _measure_short_sequences, _measure_coupled_chains):
        for task, peer, own_time, peer_time, ratio in run_isolated(partial(_collect, measure), options):
            rows.append([task, peer, own_time, peer_time, peer_time / own_time])
            targets.append(Target(f"{task}, against {peer}", peer_time / own_time, at_least=ratio))
    growth = run_isolated(_measure_growth, options)
    targets.append(Target("A step among a million, against one among 250,000", growth, at_most=1.5))
    columns = ["Task", "Peer", "netpoly, ns a step", "Peer, ns a step", "Ratio"]
    return Report("Sequences", METHOD, [Table(columns, rows)], targets)


def _collect(measure: Callable[[], Iterator[Measurement]]) -> list[Measurement]:
    return list(measure())


def _create_hmm(state_count: int) -> tuple[netpoly.DynamicNetwork, Any]:
    from hmmlearn.hmm import CategoricalHMM

    rng = np.random.default_rng(state_count)
    peer = CategoricalHMM(
        state_count, implementation="scaling", init_params="", n_iter=ITERATION_COUNT, tol=0
    )
    peer.startprob_, peer.transmat_ = (
        rng.dirichlet([1] * state_count),
        rng.dirichlet([1] * state_count, state_count),
    )
    peer.emissionprob_ = rng.dirichlet([1] * 8, state_count)
    states, symbols = [f"s{index}" for index in range(state_count)], [f"o{index}" for index in range(8)]
    hidden = netpoly.DynamicVariable(
        "x", states, table=peer.transmat_, previous=["x"], initial=peer.startprob_
    )
    return netpoly.DynamicNetwork([hidden, netpoly.Variable("y", symbols, ["x"], peer.emissionprob_)]), peer


def _draw_column(network: netpoly.DynamicNetwork, name: str, length: int) -> pl.Series:
    states = network.states(name)
    codes = np.random.default_rng(network.variables.index(name)).integers(len(states), size=length)
    return pl.Series(name, states, pl.Enum(states))[codes]


def _get_codes(table: pl.DataFrame) -> np.ndarray:
    return table["y"].to_physical().to_numpy().astype(np.int64)[:, None]


def _get_posteriors(scored: pl.DataFrame) -> np.ndarray:
    return scored.select(name for name in scored.columns if "=" in name).to_numpy()


def _time_per_step(*calls: tuple[Callable[[], object], int]) -> list[float]:
    seconds = measure_interleaved(*(partial(measure_seconds, call) for call, _ in calls), rounds=3)
    return [1e9 * each / step_count for each, (_, step_count) in zip(seconds, calls, strict=True)]


def _measure_long_sequences() -> Iterator[Measurement]:
    for state_count in (2, 16):
        network, peer = _create_hmm(state_count)
        table = _draw_column(network, "y", LONG_LENGTH).to_frame()
        own = partial(netpoly.compile(network).smooth_sequences, table, "x")
        other = partial(peer.predict_proba, _get_codes(table))
        np.testing.assert_allclose(_get_posteriors(own()), other(), rtol=1e-9)
        own_time, peer_time = _time_per_step((own, LONG_LENGTH), (other, LONG_LENGTH))
        yield f"Smoothing a million steps, {state_count} states", "hmmlearn", own_time, peer_time, 2


def _measure_short_sequences() -> Iterator[Measurement]:
    network, peer = _create_hmm(2)
    lengths = np.random.default_rng(0).integers(*SHORT_LENGTHS, SHORT_COUNT, endpoint=True)
    table = pl.DataFrame({"unit": np.arange(SHORT_COUNT).repeat(lengths)})
    table = table.with_columns(_draw_column(network, "y", len(table)))
    sample = table.filter(pl.col("unit") < PEER_SHORT_COUNT)
    arguments = _get_codes(sample), lengths[:PEER_SHORT_COUNT]
    own = partial(netpoly.compile(network).smooth_sequences, table, "x", sequence="unit")
    other = partial(peer.predict_proba, *arguments)
    np.testing.assert_allclose(_get_posteriors(own())[: len(sample)], other(), rtol=1e-9)
    own_time, peer_time = _time_per_step((own, len(table)), (other, len(sample)))
    yield f"Smoothing {SHORT_COUNT:,} short sequences", "hmmlearn", own_time, peer_time, 50

    fit = partial(netpoly.fit, network, pseudocount=0, iterations=ITERATION_COUNT, sequence="unit")
    peer_time = 1e9 * measure_seconds(partial(peer.fit, *arguments)) / len(sample)
    np.testing.assert_allclose(fit(sample).table("x"), peer.transmat_, rtol=1e-9)
    fit(table)
    (own_time,) = _time_per_step((partial(fit, table), len(table)))
    yield f"EM on {SHORT_COUNT:,} short sequences", "hmmlearn", own_time, peer_time, 50


def _measure_coupled_chains() -> Iterator[Measurement]:
    from pyagrum import ktbn

    ktbn.initRandom(1)
    ktbn.setNumberOfThreads(1)
    peer, hidden, sensors = ktbn.KTBN(2), ["A", "B", "C"], ["SA", "SB", "SC"]
    for name in (*hidden, *sensors):
        peer.addTemporal(ktbn.LabelizedVariable(name, name, ["off", "on"]))
    for name, neighbour in zip(hidden, [*hidden[1:], hidden[0]], strict=True):
        for arc in (
            f"{name}[0] {name}[1]",
            f"{neighbour}[0] {name}[1]",
            *(f"{name}[{t}] S{name}[{t}]" for t in (0, 1)),
        ):
            peer.addArc(*arc.split())
    peer.generateCPTs()
    network: Any = netpoly.read(peer)
    table = pl.DataFrame([_draw_column(network, name, LONG_LENGTH // 4) for name in sensors])
    findings = {f"{name}[{step}]": table[step, name] for name in sensors for step in range(PEER_LENGTH)}

    def smooth_by_peer() -> list[Any]:
        inference = ktbn.KTBNInference(peer)
        inference.addObservations(findings)
        for name in hidden:
            inference.addTarget(name)
        inference.makeInference(PEER_LENGTH)
        return [inference.posterior(name, step).tolist() for name in hidden for step in (0, PEER_LENGTH - 1)]

    own = partial(netpoly.compile(network).smooth_sequences, targets=hidden)
    ends = _get_posteriors(own(table[:PEER_LENGTH]))[[0, -1]].reshape(2, len(hidden), 2)
    np.testing.assert_allclose(ends.swapaxes(0, 1).reshape(-1, 2), smooth_by_peer(), rtol=1e-6)
    own(table)
    own_time, peer_time = _time_per_step((partial(own, table), len(table)), (smooth_by_peer, PEER_LENGTH))
    yield "Smoothing 3 coupled chains", "pyAgrum", own_time, peer_time, 100


def _measure_growth() -> float:
    network, _ = _create_hmm(2)
    table, model = _draw_column(network, "y", LONG_LENGTH).to_frame(), netpoly.compile(network)
    model.smooth_sequences(table, "x")
    whole, quarter = (
        measure_best_time(partial(model.smooth_sequences, rows, "x"))
        for rows in (table, table[: LONG_LENGTH // 4])
    )
    return whole / quarter / 4
