"""`Gate`, and its arguments and thresholds with the defaults applied."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from typing import Any

import numpy as np

from netpoly.network.gates.rationals import serialise_fraction

GATE_FUNCTIONS = ("min", "max", "and", "or", "xor", "not", "inv", "mean", "wavg", "sum", "hybrid", "vote")
WEIGHTED_FUNCTIONS = ("mean", "wavg", "sum")
BOOLEAN_FUNCTIONS = ("and", "or", "xor", "not", "vote")
UNARY_FUNCTIONS = ("not", "inv")
ORDINAL_EQUIVALENTS = {"and": "min", "or": "max", "not": "inv"}
"""For a Boolean function, the function that computes it on state positions, whatever the labels."""


@dataclass(frozen=True, eq=False)
class Gate:
    """A function of the parents' levels 0, 1, 2…, each parent acting through a noisy copy of itself."""

    function: str
    weights: Sequence[Any] | None = None
    """For `wavg`, in the parents' order. Exact, like thresholds: numbers, or ratios such as "1/3"."""
    thresholds: Sequence[Any] | None = None
    """A weighted sum at or below a threshold goes to the lower state. By default 0.5, 1.5 and so on."""
    links: Mapping[str, Any] = field(default_factory=dict)
    """For each parent, its states × the states of its copy. A parent without a link is used directly."""
    leak: Any = None
    """The distribution of one more argument, which represents the causes that the model omits."""
    leak_weight: Any = None
    at_least: int | None = None
    """For `vote`: the number of true arguments that makes it true."""

    def serialise(self) -> dict[str, Any]:
        """Return a validated gate as JSON-serialisable data, under the keys of a stored document."""
        settings = {
            "gate": self.function,
            "at_least": self.at_least,
            "weights": None if self.weights is None else list(map(serialise_fraction, self.weights)),
            "thresholds": None if self.thresholds is None else list(map(serialise_fraction, self.thresholds)),
            "links": {parent: link.tolist() for parent, link in self.links.items()} or None,
            "leak": None if self.leak is None else self.leak.tolist(),
            "leak_weight": None if self.leak_weight is None else serialise_fraction(self.leak_weight),
            "true_first": list(get_true_first(self)) or None,
        }
        return {key: value for key, value in settings.items() if value is not None}

    def __reduce__(self) -> tuple[Any, ...]:
        # A validated gate's links are a read-only view, which cannot be pickled.
        values = (getattr(self, item.name) for item in fields(self))
        return type(self), tuple(dict(value) if isinstance(value, Mapping) else value for value in values)


@dataclass(frozen=True, eq=False)
class ResolvedGate(Gate):
    """A gate within a network, with the meaning of its state labels made explicit."""

    variable: str = ""
    true_first: tuple[str, ...] = ()
    """In a Boolean gate, those of `variable` and its unlinked parents whose first state means true."""
    is_verbatim: bool = False
    """Keep `true_first`, and accept unreachable states. Validation clears it where it has no effect."""


@dataclass(frozen=True, eq=False)
class Argument:
    """One input of a gate's function."""

    parent: str | None
    """None for the leak."""
    link: np.ndarray | None
    """The parent's states × the copy's states; one row for the leak; None for an unlinked parent."""
    levels: np.ndarray
    """The level of each state of the copy or unlinked parent."""
    weight: Fraction


def get_true_first(gate: Gate) -> tuple[str, ...]:
    return gate.true_first if isinstance(gate, ResolvedGate) else ()


def is_output_reversed(gate: Gate) -> bool:
    """Return whether the gate's first state is level 1, true."""
    return isinstance(gate, ResolvedGate) and gate.variable in gate.true_first


def rename_gate(gate: Gate, new_names: Mapping[str, str]) -> Gate:
    """Return the validated `gate` with its variable and its parents mapped through `new_names`."""
    assert isinstance(gate, ResolvedGate)
    return replace(
        gate,
        links={new_names[parent]: link for parent, link in gate.links.items()},
        variable=new_names[gate.variable],
        true_first=tuple(new_names[name] for name in gate.true_first if name in new_names),
    )


def list_arguments(gate: Gate, parent_cardinalities: Mapping[str, int]) -> list[Argument]:
    """Return the leak, if there is one, and then the parents."""

    def build_argument(parent: str | None, link: np.ndarray | None, weight: Fraction) -> Argument:
        if link is None:
            count, is_reversed = parent_cardinalities[str(parent)], parent in get_true_first(gate)
        else:  # A noisy copy has the states of the gate.
            count, is_reversed = link.shape[1], is_output_reversed(gate)
        return Argument(parent, link, np.arange(count)[:: -1 if is_reversed else 1], weight)

    arguments = []
    if gate.leak is not None:
        weight = Fraction(1) if gate.leak_weight is None else gate.leak_weight
        arguments.append(build_argument(None, gate.leak[None, :], weight))
    for index, parent in enumerate(parent_cardinalities):
        default_weight = Fraction(1, len(parent_cardinalities) if gate.function == "mean" else 1)
        weight = default_weight if gate.weights is None else gate.weights[index]
        arguments.append(build_argument(parent, gate.links.get(parent), weight))
    return arguments


def get_thresholds(gate: Gate, state_count: int) -> Sequence[Fraction]:
    if gate.at_least is not None:
        return [gate.at_least - Fraction(1, 2)]
    if gate.thresholds is None:
        return [level + Fraction(1, 2) for level in range(state_count - 1)]
    return gate.thresholds


def count_free_parameters(gate: Gate) -> int:
    """Normalisation determines one entry of every row, and defaults are not counted."""
    count = sum(link.size - len(link) for link in gate.links.values())
    count += 0 if gate.leak is None else len(gate.leak) - 1
    count += (gate.leak_weight is not None) + (gate.at_least is not None)
    return count + len(gate.weights or ()) + len(gate.thresholds or ())
