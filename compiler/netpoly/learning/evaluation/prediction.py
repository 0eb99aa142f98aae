"""One variable's posterior for many rows, conditioned on what the rows observe."""

from dataclasses import replace

import networkx as nx
import numpy as np

from netpoly.driver.component_engine import ComponentEngine
from netpoly.learning.diagnostics import issue_warning
from netpoly.network.definition import Network, build_factor_graph
from netpoly.network.factor_graph import Factor, FactorGraph
from netpoly.pipeline.compiler import compile_problem
from netpoly.pipeline.form_selection import CompileOptions
from netpoly.pipeline.problem.builders import build_posterior_problem
from netpoly_runtime.engines.exact import ExactEngine
from netpoly_runtime.evidence.codes import validate_codes
from netpoly_runtime.schema import Schema


def predict_posteriors(network: Network, target: str, codes: np.ndarray) -> np.ndarray:
    """Return rows × the target's states, with NaN where the evidence that bears on the target is impossible.

    codes: variables × rows, -1 where missing. The target's own codes are not read.
    """
    graph, target_index = build_factor_graph(network), network.variables.index(target)
    codes = np.pad(codes, ((0, len(graph.names) - len(codes)), (0, 0)), constant_values=-1)
    codes[target_index] = -1
    is_filled, is_input = codes.min(axis=1) >= 0, codes.max(axis=1) >= 0
    factors = _select_factors(graph, target_index, is_filled, is_input)
    states = {str(index): [*map(str, range(size))] for index, size in enumerate(graph.cardinalities)}
    in_factors = np.isin(np.arange(len(codes)), [variable for factor in factors for variable in factor.scope])
    inputs, observed = ([*map(str, np.flatnonzero(mask & in_factors))] for mask in (is_input, is_filled))
    schema = Schema("markov", states, [str(target_index)], inputs, observed=observed)
    problem = build_posterior_problem(replace(graph, factors=factors), schema)
    engine = ComponentEngine(
        graph.cardinalities, [factor.scope for factor in factors], codes, target_index, prunes_barren=True
    )
    if engine.is_faster_than(problem, 1):
        return engine.compute_posteriors(np.concatenate([factor.to_flat_array() for factor in factors])).T
    program = compile_problem(
        problem, CompileOptions(may_unroll=False, row_count=max(2, codes.shape[1]))
    ).program
    codes[~in_factors] = -1
    return ExactEngine(schema, program).evaluate_batch(validate_codes(schema, codes.T), [0], 1)[0].T


def replace_impossible_rows(posteriors: np.ndarray, base_rate: np.ndarray) -> np.ndarray:
    """Return `posteriors` with `base_rate` in the rows that are NaN, and warn if there are any."""
    is_impossible = np.isnan(posteriors[:, :1])
    if is_impossible.any():
        issue_warning(
            f"{is_impossible.sum()} rows have probability 0 in the network, and are predicted by the "
            "base rate. A positive pseudocount prevents zeros."
        )
    return np.where(is_impossible, base_rate, posteriors)


def _select_factors(
    graph: FactorGraph, target: int, is_filled: np.ndarray, is_input: np.ndarray
) -> tuple[Factor, ...]:
    """Return a unit factor of `target`, and as potentials the factors that its posterior can depend on.

    Those are not barren, and are connected to the target through variables that some row lacks.
    """
    to_parents = nx.DiGraph((factor.child, variable) for factor in graph.factors for variable in factor.scope)
    sources = [target, *np.flatnonzero(is_input).tolist()]
    ancestors = {variable for layer in nx.bfs_layers(to_parents, sources) for variable in layer}
    factors = [replace(factor, child=None) for factor in graph.factors if factor.child in ancestors]
    incidence = nx.Graph(
        (factor, variable) for factor in factors for variable in factor.scope if not is_filled[variable]
    )
    component = nx.node_connected_component(incidence, target)
    state_count = graph.cardinalities[target]
    unit_factor = Factor.from_dense((target,), (state_count,), np.ones(state_count))
    return unit_factor, *(factor for factor in factors if factor in component)
