"""Dirichlet priors, and CPTs from counts."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from netpoly.learning.parameters.gate_expansion import GateExpansion, get_links
from netpoly_runtime.errors import ModelError, NetpolyError
from netpoly_runtime.parameters.rows import to_float_array

Cpts = dict[str, np.ndarray]
"""An array of parent configurations × states for each variable."""


@dataclass(frozen=True)
class Prior:
    pseudocounts: Cpts
    """The Dirichlet parameters of every CPT that is estimated."""
    fallbacks: Cpts
    """The given CPTs of the families with a latent variable. A row without any count keeps these values."""
    links: frozenset[str]
    """The variables whose CPT is a gate's link or leak. Their zeros are structural."""
    explicit_names: frozenset[str]
    """The variables whose prior the caller gave entry by entry."""

    def compute_posterior_means(self, counts: Cpts) -> Cpts:
        return {
            name: normalise_rows(family_counts + self.pseudocounts[name], self.fallbacks.get(name))
            for name, family_counts in counts.items()
        }


def build_prior(
    expansion: GateExpansion,
    latent_names: Collection[str],
    pseudocount: Any,
    trust: float | None = None,
    fixed: Collection[str] = (),
) -> Prior:
    """Return the prior of every CPT, link and leak, keyed by the variables of `expansion.network`.

    A scalar pseudocount is uniform in an observed family. In a family with a latent variable, which includes
    every link and leak, the same total is distributed like the given CPT: the data constrain such a family
    weakly, so a uniform prior would dominate it. The variables in `fixed` are omitted.
    """
    if trust is not None and not (isinstance(trust, Real) and 0 <= trust < math.inf):
        raise NetpolyError(f"trust must be a finite number of at least 0, not {trust!r}.")
    network, latent_names = expansion.original, set(latent_names)
    default = 1.0 if trust is None else 0.0
    if not isinstance(pseudocount, Mapping):
        pseudocount = dict.fromkeys(network.variables, default if pseudocount is None else pseudocount)
    for name in (*pseudocount, *fixed):
        network.variable(name)  # Raises for an unknown name.
    pseudocounts, fallbacks, explicit_names = {}, {}, set()
    link_names = frozenset(expansion.link_variables.values())

    def add_family(name: str, value: Any, subject: str, shape: tuple[int, ...], is_latent: bool) -> None:
        cpt = expansion.network.rows(name)
        alpha = _validate_pseudocount(value, subject, shape, cpt.shape)
        # A link's zeros define the gate: in a noisy-OR, an absent cause has no effect.
        support = cpt > 0 if name in link_names else np.ones(cpt.shape, bool)
        if alpha.ndim:
            explicit_names.add(name)
        elif is_latent:
            alpha = alpha * support.sum(axis=1, keepdims=True) * cpt
        pseudocounts[name] = alpha * support + (trust or 0) * cpt
        if is_latent:
            fallbacks[name] = cpt

    for name in (name for name in network.variables if name not in fixed):
        value, subject = pseudocount.get(name, default), f"The pseudocount of {name!r}"
        if network.variable(name).gate is None:
            family = (*network.parents(name), name)
            shape = tuple(len(network.states(member)) for member in family)
            add_family(name, value, subject, shape, not latent_names.isdisjoint(family))
            continue
        links = get_links(network, name)
        value_by_parent = value if isinstance(value, Mapping) else dict.fromkeys(links, value)
        is_array = not isinstance(value, Mapping) and to_float_array(value, subject).ndim > 0
        if is_array or value_by_parent.keys() - links.keys():
            raise ModelError(
                f"{subject}, which has a gate, is one number or a dict of arrays shaped like its links "
                f"(None for the leak). Its keys can be: {', '.join(map(repr, links)) or 'none'}."
            )
        for parent, link in links.items():
            shape = link.shape[1:] if parent is None else link.shape
            link_variable = expansion.link_variables[name, parent]
            add_family(link_variable, value_by_parent.get(parent, default), subject, shape, True)
    return Prior(pseudocounts, fallbacks, link_names, frozenset(explicit_names))


def _validate_pseudocount(
    value: Any, subject: str, shape: tuple[int, ...], matrix_shape: tuple[int, ...]
) -> np.ndarray:
    """Return `value` as a scalar or as an array of `matrix_shape`."""
    alpha = to_float_array(value, subject)
    if alpha.shape not in ((), shape, matrix_shape):
        raise ModelError(f"{subject} has the shape {alpha.shape}, but needs one number or the shape {shape}.")
    if not ((alpha >= 0) & (alpha < 1e300)).all():
        raise ModelError(f"{subject} must be finite and at least 0.")
    return alpha.reshape(matrix_shape) if alpha.ndim else alpha


def normalise_rows(counts: np.ndarray, fallback: np.ndarray | None = None) -> np.ndarray:
    """Divide each row by its sum. A row that sums to 0 becomes that row of `fallback`, by default uniform."""
    totals = counts.sum(axis=1, keepdims=True)
    result = np.full(counts.shape, 1 / counts.shape[1]) if fallback is None else fallback.copy()
    return np.divide(counts, totals, out=result, where=totals > 0)
