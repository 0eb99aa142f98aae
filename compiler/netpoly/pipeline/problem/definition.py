"""`Problem`: the tensors whose product is the polynomial, and those to differentiate it by."""

from collections.abc import Collection
from dataclasses import dataclass
from math import prod

import numpy as np

from netpoly.network.factor_graph import Factor
from netpoly_runtime.ir.program import ProgramSignature
from netpoly_runtime.semiring import Semiring


@dataclass(frozen=True, eq=False)
class Lookup:
    """A factor whose entries depend on the states of observed `variables`."""

    variables: tuple[int, ...]
    table: np.ndarray
    """(entry_count, joint state count of `variables`), the last variable fastest."""


@dataclass(frozen=True, eq=False)
class Leaf:
    """One tensor of the polynomial. Its entries are `constant`, or are the inputs from `start` on."""

    symbol: str
    """The letter in printed equations: "theta", "phi", "lambda" or "one"."""
    subscript: str
    scope: tuple[int, ...]
    constant: Factor | None = None
    start: int = -1
    lookup: Lookup | None = None
    """If present, the program loads these inputs itself."""
    sources: tuple["Leaf", ...] = ()
    """For a message that was computed in advance, the leaves that it replaces."""


@dataclass(frozen=True)
class EliminationBlock:
    """Variables that are eliminated after those of all earlier blocks, and after those in no block."""

    variables: frozenset[int]
    is_traced: bool = True
    """Whether the traceback's ⊕ eliminates them and recovers their states, or the problem's ⊕."""


@dataclass(frozen=True)
class Conditioning:
    scalar_input: int
    """The input that represents `scalar_lookups`; see `LookupTable`."""
    scalar_lookups: tuple[Lookup, ...] = ()
    cutset: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Problem:
    """The ⊕, over all joint states, of the ⊗ of the leaves. Every variable in use is in two or more."""

    semiring: Semiring
    names: tuple[str, ...]
    cardinalities: tuple[int, ...]
    visible_count: int
    """The network's own variables come first, and have indicators. The gates' hidden variables follow."""
    leaves: tuple[Leaf, ...]
    outputs: tuple[int, ...]
    """The leaves to differentiate by."""
    are_marginals: bool = True
    """Whether an output is leaf ⊗ derivative, or the derivative alone."""
    parameter_count: int = 0
    lookup_input_count: int = 0
    blocks: tuple[EliminationBlock, ...] = ()
    conditioning: Conditioning | None = None
    needs_value: bool = True
    """Whether the polynomial itself is read. If not, a circuit outputs 1 for it, and omits its terms."""

    @property
    def indicator_count(self) -> int:
        return sum(self.cardinalities[: self.visible_count])

    @property
    def signature(self) -> ProgramSignature:
        group_sizes = tuple(self.count_states(self.leaves[leaf].scope) for leaf in self.outputs)
        return ProgramSignature(
            self.indicator_count, self.parameter_count, group_sizes, self.lookup_input_count
        )

    def count_states(self, scope: Collection[int]) -> int:
        return prod(map(self.cardinalities.__getitem__, scope))

    def create_unit_leaf(self, symbol: str, subscript: str, scope: tuple[int, ...]) -> Leaf:
        shape = tuple(self.cardinalities[variable] for variable in scope)
        return Leaf(symbol, subscript, scope, Factor.from_dense(scope, shape, np.ones(shape)))
