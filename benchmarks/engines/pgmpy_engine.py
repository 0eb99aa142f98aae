"""pgmpy: variable elimination, once for each unobserved variable, as its users do."""

from collections.abc import Iterator

import numpy as np
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork

from benchmarks.engines import Findings, Variant, build_indicator_tables, build_query_variant
from benchmarks.engines.contraction_plan import ContractionPlan
from benchmarks.harness.workloads import get_observed_codes, list_factors
from netpoly.network.definition import Network


def build_variants(
    network: Network, contraction_plan: ContractionPlan, setup_cap: float
) -> Iterator[Variant]:
    names, indicators = network.variables, build_indicator_tables(network)
    model = DiscreteBayesianNetwork()
    model.add_nodes_from(names)
    for name, (_, table) in zip(names, list_factors(network), strict=True):
        *parent_cardinalities, size = table.shape
        parents = list(network.parents(name))
        model.add_edges_from((parent, name) for parent in parents)
        model.add_cpds(TabularCPD(name, size, table.reshape(-1, size).T, parents, parent_cardinalities))
    inference = VariableElimination(model)

    def run_query(findings: Findings) -> list[np.ndarray]:
        evidence = dict(findings)
        return [
            table[evidence[name]]
            if name in evidence
            else inference.query([name], evidence, show_progress=False).values
            for name, table in zip(names, indicators, strict=True)
        ]

    yield build_query_variant(
        "VariableElimination",
        lambda row: {names[variable]: state for variable, state in get_observed_codes(row).items()},
        run_query,
        np.concatenate,
    )
