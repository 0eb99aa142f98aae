"""netpoly, through its public calls."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import netpoly
from benchmarks.engines import Findings, Variant, build_query_variant
from benchmarks.engines.contraction_plan import ContractionPlan
from benchmarks.harness.workloads import build_evidence_dict
from netpoly.network.definition import Network
from netpoly_runtime.model import Model
from netpoly_runtime.results.posterior import Result


def build_variants(
    network: Network, contraction_plan: ContractionPlan, setup_cap: float
) -> Iterator[Variant]:
    model = netpoly.compile(network).warm()
    yield build_batch_variant(model)
    yield build_model_query_variant(model, network)


def build_batch_variant(model: Model) -> Variant:
    return Variant(str(model.form), lambda codes: model.marginals(codes, threads=1)[0])


def build_model_query_variant(model: Model, network: Network) -> Variant:
    name = network.variables[0]
    state = network.states(name)[0]

    def run_query(findings: Findings) -> Result:
        result = model.query(dict(findings))
        float(result[name][state])
        return result

    return build_query_variant("query", partial(build_evidence_dict, network), run_query, _get_posteriors)


def _get_posteriors(result: Result) -> np.ndarray:
    return np.array([value for distribution in result.values() for value in distribution.values()])
