"""Validation and formatting that the writers and library adapters share."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np

from netpoly.network.definition import Network, Potential
from netpoly.network.document import AnyNetwork
from netpoly_runtime.errors import ModelError, NetpolyError
from netpoly_runtime.messages import join_truncated, warn_at_caller


def require_supported_kind(network: AnyNetwork, target: str, *, supports_markov: bool = False) -> None:
    """Raise ModelError unless the format or library `target` can represent the kind of `network`."""
    if network.kind != "bayesian" and not (supports_markov and network.kind == "markov"):
        suffix = ".uai" if network.kind == "markov" else ".toml"
        raise ModelError(f"{target} cannot hold a network of the kind {network.kind!r}. Save it as {suffix}.")


def require_valid_names(names: Iterable[str], pattern: re.Pattern[str], rule: str) -> None:
    """Raise ModelError, quoting `rule`, for the first of `names` that does not match `pattern`."""
    for name in names:
        if not pattern.fullmatch(name):
            raise ModelError(f"The name {name!r} cannot be written: {rule}. Rename it, or save as .toml.")


@contextmanager
def require_library(package: str) -> Iterator[None]:
    """Convert the ImportError of the optional dependency `package` to a NetpolyError."""
    try:
        yield
    except ImportError as error:
        raise NetpolyError(f"This conversion needs {package}: pip install {package}") from error


def warn_about_cuts(network: AnyNetwork, target: str) -> None:
    """Warn if `network` has cut points, which the format or library `target` cannot represent."""
    if names := [repr(name) for name in network.variables if network.variable(name).cuts]:
        warn_at_caller(
            f"The cuts of {join_truncated(names)} are not exported to {target}: the intervals become "
            "ordinary states. A .toml or .net file keeps the cuts.",
            UserWarning,
        )


def list_nodes(network: AnyNetwork) -> tuple[str, ...]:
    """Return the names of the variables, then those of the utilities."""
    return network.variables if isinstance(network, Network) else (*network.variables, *network.utilities)


def get_node_type(network: AnyNetwork, name: str) -> Literal["chance", "decision", "utility"]:
    if name not in network:
        return "utility"
    variable = network.variable(name)
    return "decision" if variable.table is None and variable.gate is None else "chance"


def list_names(network: AnyNetwork) -> list[str]:
    """Return all node and state names."""
    return [*list_nodes(network), *(state for name in network.variables for state in network.states(name))]


def list_covering_potentials(network: Network) -> list[Potential]:
    """Return potentials as pgmpy and pyAgrum require them: none constant, and every variable in one."""
    potentials = [potential for potential in network.potentials if potential.scope]
    covered_names = {name for potential in potentials for name in potential.scope}
    isolated_names = [name for name in network.variables if name not in covered_names]
    return potentials + [Potential((name,), np.ones(len(network.states(name)))) for name in isolated_names]


def format_rows(table: np.ndarray, separator: str = " ") -> list[str]:
    """Return each row in the shortest digits that parse to the same floats."""
    return [separator.join(map(repr, row)) for row in table.tolist()]
