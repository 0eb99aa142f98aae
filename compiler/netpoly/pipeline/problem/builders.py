"""The problem for a model's own program, and for each `ProgramKey`."""

from collections.abc import Collection, Iterable, Sequence
from functools import partial
from math import prod

from netpoly.network.definition import Network, find_link_factors
from netpoly.network.document import to_stored_document
from netpoly.network.factor_graph import FactorGraph
from netpoly.pipeline.problem.construction import add_elimination_blocks, add_joint_output, build_problem
from netpoly.pipeline.problem.definition import EliminationBlock, Problem
from netpoly_runtime.ir.parameters import ParameterLayout
from netpoly_runtime.ir.program import ProgramKey, ProgramKind
from netpoly_runtime.schema import Schema


def build_posterior_problem(
    graph: FactorGraph,
    schema: Schema,
    *,
    specialises: Schema | None = None,
    parameters: Sequence[int] = (),
    are_marginals: bool = True,
) -> Problem:
    """The targets' marginals, given evidence on the inputs.

    specialises: the schema of a model whose ln Z this problem shares. The problem is then conditioned.
    parameters: factors whose entries are inputs.
    """
    return build_problem(
        graph,
        schema.semiring,
        len(schema.variables),
        targets=_get_indices(schema, schema.targets),
        inputs=_get_indices(schema, schema.inputs),
        observed=_get_indices(schema, schema.observed) if specialises or schema.observed else None,
        parameters=parameters,
        differentiates_parameters=False,
        summed=_get_indices(schema, (*specialises.targets, *specialises.inputs)) if specialises else (),
        are_marginals=are_marginals,
    )


def build_parameter_problem(
    network: Network, graph: FactorGraph, schema: Schema, *, are_marginals: bool
) -> Problem:
    """The marginals of the families, or the derivatives by the parameters, in `ParameterLayout`'s order."""
    variables = range(len(schema.variables))
    return build_problem(
        graph,
        schema.semiring,
        len(variables),
        targets=(),
        inputs=variables,
        parameters=_list_parameter_factors(network, schema, schema.variables),
        are_marginals=are_marginals,
    )


def build_auxiliary_problem(network: Network, graph: FactorGraph, schema: Schema, key: ProgramKey) -> Problem:
    parameters = _list_parameter_factors(network, schema, key.parameters) if key.parameters else []
    build_posteriors = partial(build_posterior_problem, graph, parameters=parameters)
    match key.kind:
        case ProgramKind.POSTERIORS | ProgramKind.TABLES:
            return build_posteriors(key.derive_schema(schema))
        case ProgramKind.CONDITIONED:
            return build_posteriors(key.derive_schema(schema), specialises=schema)
        case ProgramKind.DERIVATIVES:
            return build_posteriors(key.derive_schema(schema), are_marginals=False)
        case ProgramKind.GRADIENT:
            return build_parameter_problem(network, graph, schema, are_marginals=False)
        case ProgramKind.JOINT:
            problem = build_posteriors(schema.derive(key.variables, schema.inputs))
            return add_joint_output(problem, _get_indices(schema, key.variables))
    inputs = (*schema.inputs, *key.variables) if key.kind is ProgramKind.MAP else schema.variables
    variables = range(len(schema.variables))
    problem = build_problem(
        graph,
        schema.semiring,
        len(variables),
        targets=(),
        inputs=_get_indices(schema, inputs),
        parameters=parameters,
        differentiates_parameters=False,
        summed=variables,
    )
    if key.kind is ProgramKind.SAMPLE or schema.possibilistic:
        traced = frozenset(range(len(graph.cardinalities)))
    else:
        traced = _add_determined(
            graph, _get_indices(schema, key.variables or schema.variables), len(variables), set(parameters)
        )
    return add_elimination_blocks(problem, [EliminationBlock(traced)])


def _get_indices(schema: Schema, names: Iterable[str]) -> list[int]:
    return [schema.variable_index[name] for name in names]


def _list_parameter_factors(network: Network, schema: Schema, names: Iterable[str]) -> list[int]:
    """Return the factors that are the tables, links and leaks of `names`, in `ParameterLayout`'s order."""
    links = find_link_factors(network)
    return [
        schema.variable_index[block.variable]
        if block.part == "table"
        else links[block.variable, block.parents[0] if block.parents else None]
        for block in ParameterLayout(to_stored_document(network)).list_blocks(names)
    ]


def _add_determined(
    graph: FactorGraph, variables: Iterable[int], visible_count: int, parameters: Collection[int]
) -> frozenset[int]:
    """Add the hidden variables that `variables` determine, as through a gate without links and leak.

    A sum over such a variable has one term, so it is also a maximum, and need not be eliminated first.
    """
    determined = set(variables)
    for index, factor in enumerate(graph.factors[visible_count:], visible_count):
        *parents, hidden = factor.scope
        row_count = prod(factor.shape[:-1])
        is_function = len(factor.values) <= row_count and len(
            set(factor.flat_indices // factor.shape[-1])
        ) == len(factor.values)
        if is_function and index not in parameters and determined.issuperset(parents):
            determined.add(hidden)
    return frozenset(determined)
