"""Validation of all-zero table rows, which authors use for impossible parent configurations."""

from collections.abc import Iterable, Mapping

import numpy as np

from netpoly.network.definition import InvalidVariable, Network, Variable
from netpoly.network.diagram import InfluenceDiagram
from netpoly.network.document import AnyNetwork
from netpoly.network.dynamic import DynamicNetwork
from netpoly.network.editing import build_constant_root
from netpoly.reference.interpreter import create_interpreted_model

RowMasks = Mapping[str, np.ndarray]
"""For some variables, a mask over the rows of the table."""


class PartialNetwork(Network):
    """A Bayesian network whose uniform `zero_rows` are placeholders, which an intervention must not reach."""

    def __init__(self, variables: Iterable[Variable], zero_rows: RowMasks) -> None:
        super().__init__(variables)
        self._zero_rows = zero_rows
        _require_unreachable_rows(self, zero_rows)

    def _replace_variables(self, changed: Mapping[str, Variable]) -> Network:
        network = super()._replace_variables(changed)
        zero_rows = {name: mask for name, mask in self._zero_rows.items() if name not in changed}
        return PartialNetwork(map(network.variable, network.variables), zero_rows)


def validate_zero_rows(network: AnyNetwork, zero_rows: RowMasks, initial_zero_rows: RowMasks) -> AnyNetwork:
    """Return `network` if no row that a mask selects can occur, under any policy and in any step."""
    if isinstance(network, Network):
        return PartialNetwork(map(network.variable, network.variables), zero_rows)
    if isinstance(network, InfluenceDiagram):
        _require_unreachable_rows(network.network, zero_rows)
    else:
        shared_rows = {
            name: mask for name, mask in zero_rows.items() if network.variable(name).initial is None
        }
        _require_unreachable_rows(network.initial_network, {**shared_rows, **initial_zero_rows})
        _require_unreachable_transitions(network, zero_rows)
    return network


def _require_unreachable_transitions(network: DynamicNetwork, zero_rows: RowMasks) -> None:
    """Check step 1, and then all later steps at once, as the step 2 of a process that may start anywhere.

    The first zero row in a sequence follows a step without any, so that step's placeholders are excluded.
    """
    names = [name for name in zero_rows if not network.is_static(name)]
    step_1_rows = {f"{name}[1]": zero_rows[name] for name in names if not network.is_terminal(name)}
    first_copies = {f"{name}[0]" for name in network.interface}
    for step, free_names, excluded_rows in ((1, set(), {}), (2, first_copies, step_1_rows)):
        unrolled = network.unroll(step + 1)
        steps = unrolled if isinstance(unrolled, Network) else unrolled.network
        variables = [
            build_constant_root(variable, steps.kind) if variable.name in free_names else variable
            for variable in map(steps.variable, steps.variables)
        ]
        originals = {name if network.is_terminal(name) else f"{name}[{step}]": name for name in names}
        masks = {copy_name: zero_rows[name] for copy_name, name in originals.items()}
        try:
            _require_unreachable_rows(Network(variables), masks, excluded_rows)
        except InvalidVariable as error:
            context = "If step 0 may be in any state: " if free_names else ""
            raise InvalidVariable(f"{context}{error}", originals[error.variable]) from error


def _require_unreachable_rows(
    network: Network, zero_rows: RowMasks, excluded_rows: RowMasks | None = None
) -> None:
    """Raise InvalidVariable if a row selected by a mask in `zero_rows` has a positive prior probability.

    Each such variable gets an indicator variable with the same parents, which is true in those rows.
    The probability is conditional on using none of `excluded_rows`.
    """
    if not zero_rows:
        return
    excluded_rows = excluded_rows or {}
    masks = {**zero_rows, **excluded_rows}
    prefix = "?" * (1 + max(map(len, network.variables)))  # Longer than any name, so no collision.
    indicators = [
        Variable(prefix + name, ("false", "true"), network.parents(name), np.column_stack([~mask, mask]))
        for name, mask in masks.items()
    ]
    model = create_interpreted_model(
        Network([*map(network.variable, _find_ancestors(network, masks)), *indicators])
    )
    exclusions = {prefix + name: "false" for name in excluded_rows}
    prior = model.query(exclusions)
    for name in zero_rows:
        if prior[prefix + name]["true"] > 0:
            evidence = exclusions | {prefix + name: "true"}
            for parent in network.parents(name):
                posterior = model.query(evidence)[parent]
                evidence[parent] = max(posterior, key=posterior.__getitem__)
            labels = ", ".join(f"{parent}={evidence[parent]}" for parent in network.parents(name))
            subject = f"The row of {name!r}" + (f" for {labels}" if labels else "")
            raise InvalidVariable(f"{subject} is all zeros, but it is reachable. It must sum to 1.", name)


def _find_ancestors(network: Network, names: Iterable[str]) -> list[str]:
    ancestors: set[str] = set()
    stack = list(names)
    while stack:
        unvisited = set(network.parents(stack.pop())) - ancestors
        ancestors |= unvisited
        stack += unvisited
    return [name for name in network.variables if name in ancestors]
