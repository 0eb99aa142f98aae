"""pyAgrum: one inference object, reused, with tables filled from arrays since its reader rounds them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyagrum

from benchmarks.engines import Findings, Variant, build_indicator_tables, build_query_variant
from benchmarks.engines.contraction_plan import ContractionPlan
from benchmarks.harness.workloads import get_cardinalities, get_observed_codes, list_factors
from netpoly.network.definition import Network


def build_variants(
    network: Network, contraction_plan: ContractionPlan, setup_cap: float
) -> Iterator[Variant]:
    bayes_net = build_bayes_net(network)
    yield _build_variant(pyagrum.ShaferShenoyInference, bayes_net, build_indicator_tables(network))
    yield _build_variant(pyagrum.LazyPropagation, bayes_net, build_indicator_tables(network))


def build_bayes_net(network: Network) -> Any:
    bayes_net = pyagrum.BayesNet()
    for variable, size in enumerate(get_cardinalities(network)):
        bayes_net.add(pyagrum.RangeVariable(f"v{variable}", "", 0, size - 1))
    for (*parents, variable), table in list_factors(network):
        for parent in reversed(parents):  # Its first axis is the fastest.
            bayes_net.addArc(parent, variable)
        bayes_net.cpt(variable).fillWith(table.ravel().tolist())
    return bayes_net


def _build_variant(algorithm: type, bayes_net: Any, indicators: list[np.ndarray]) -> Variant:
    inference = algorithm(bayes_net)
    inference.setNumberOfThreads(1)
    variables = range(len(indicators))

    def run_query(findings: Findings) -> list[Any]:
        inference.setEvidence(evidence := dict(findings))
        inference.makeInference()
        posteriors = [evidence[v] if v in evidence else inference.posterior(v) for v in variables]
        float(evidence[0] == 0 if 0 in evidence else posteriors[0][0])
        return posteriors

    def get_posteriors(posteriors: list[Any]) -> np.ndarray:
        pairs = zip(posteriors, indicators, strict=True)
        return np.concatenate([table[p] if isinstance(p, int) else p.toarray() for p, table in pairs])

    return build_query_variant(algorithm.__name__, get_observed_codes, run_query, get_posteriors)
