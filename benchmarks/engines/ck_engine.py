"""compiled-knowledge (ck): its public call, and its circuit's derivatives through a raw buffer."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from ck.circuit_compiler import NamedCircuitCompiler
from ck.pgm import PGM
from ck.pgm_circuit.marginals_program import MarginalsProgram
from ck.pgm_circuit.support.compile_circuit import compile_results
from ck.pgm_compiler import NamedPGMCompiler
from ck.program import ProgramBuffer

from benchmarks.engines import Findings, Skipped, Variant, build_query_variant
from benchmarks.engines.contraction_plan import ContractionPlan
from benchmarks.harness.workloads import get_cardinalities, get_observed_codes, list_factors
from netpoly.network.definition import Network

_SECONDS_PER_PRODUCT = 2e-6
"""To build the circuit. Low, because ck drops the products that are zero."""

_SECONDS_PER_ARC = {"CYTHON_VM": 0.0, "LLVM_STACK": 7e-5}
"""For its fastest virtual machine and its fastest machine code."""


def build_variants(
    network: Network, contraction_plan: ContractionPlan, setup_cap: float
) -> Iterator[Variant | Skipped]:
    if (seconds := contraction_plan.product_count * _SECONDS_PER_PRODUCT) > setup_cap:
        yield Skipped("its circuit", seconds)
        return
    pgm = _build_pgm(network)
    compiled = NamedPGMCompiler.FE_MIN_FILL(pgm)  # Its default compiler returns 0 on alarm.
    program = MarginalsProgram(compiled)
    variables = pgm.rvs

    def run_query(findings: Findings) -> np.ndarray:
        posteriors = program.compute_conditioned(*(variables[v][state] for v, state in findings))[:-1].copy()
        float(posteriors[0])
        return posteriors

    yield build_query_variant("compute_conditioned", get_observed_codes, run_query, np.asarray)
    top, circuit = compiled.circuit_top, compiled.circuit_top.circuit
    indicators = circuit.vars[: compiled.number_of_indicators]
    results = [*circuit.partial_derivatives(top, indicators, self_multiply=True), top]
    arcs = sum(len(node.args) for node in circuit.reachable_op_nodes(*results))
    for name, rate in _SECONDS_PER_ARC.items():
        if arcs * rate > setup_cap:
            yield Skipped(name, arcs * rate)
        else:
            raw = compile_results(compiled, results, True, NamedCircuitCompiler[name])
            yield _build_raw_variant(name, ProgramBuffer(raw), get_cardinalities(network))


def _build_pgm(network: Network) -> PGM:
    pgm = PGM()
    variables = [pgm.new_rv(f"v{index}", size) for index, size in enumerate(get_cardinalities(network))]
    for scope, table in list_factors(network):
        factor = pgm.new_factor(*(variables[member] for member in (scope[-1], *scope[:-1])))
        factor.set_dense().set_iter(np.moveaxis(table, -1, 0).ravel().tolist())
    return pgm


def _build_raw_variant(label: str, buffer: Any, cardinalities: list[int]) -> Variant:
    """The indicators are laid out, and the results divided by P(e), outside the timing."""
    owner = np.repeat(np.arange(len(cardinalities)), cardinalities)
    state = np.concatenate([np.arange(count) for count in cardinalities])
    inputs, compute = buffer.vars, buffer.compute

    def encode(codes: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((codes[:, owner] == state) | (codes[:, owner] < 0), float)

    def evaluate(lam: np.ndarray) -> np.ndarray:
        out = np.empty((len(lam), len(state) + 1))
        for index, row in enumerate(lam):
            inputs[:] = row
            out[index] = compute()
        return out

    return Variant(label, evaluate, encode, lambda out: out[:, :-1] / out[:, -1:], chunk=1)
