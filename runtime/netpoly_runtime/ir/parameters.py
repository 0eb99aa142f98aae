"""`ParameterLayout`: where each table, link and leak is in a program's parameter vector."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np

Part = Literal["table", "link", "leak", "potential"]


@dataclass(frozen=True, eq=False)
class ParameterBlock:
    """A variable's table, one link or the leak of its gate, or a potential.

    For a potential, `variable` is its index as text, and `parents` its scope.
    """

    variable: str
    part: Part
    parents: tuple[str, ...]
    states: tuple[str, ...]
    """A link whose levels are not the variable's states has them numbered."""
    start: int
    rows: np.ndarray
    shape: tuple[int, ...]
    """The state counts of the parents, then the length of a row."""
    gate_function: str = ""
    is_output_reversed: bool = False
    """Whether the gate takes its first state as true."""

    @cached_property
    def label(self) -> str:
        if self.part == "potential":
            return f"potential over {list(self.parents)}"
        source = f" from {self.parents[0]!r}" if self.part == "link" else ""
        return f"{self.part} of {self.variable!r}{source}"

    @property
    def indices(self) -> slice:
        return slice(self.start, self.start + self.rows.size)


class ParameterLayout:
    """The blocks of a network document, in its order. Stored gradient programs rely on this order."""

    def __init__(self, document: Mapping[str, Any]) -> None:
        self.blocks: list[ParameterBlock] = []
        self.blocks_by_variable: dict[str, list[ParameterBlock]] = {}
        start = 0
        for name, entry in document["variables"].items():
            self.blocks_by_variable[name] = []
            for part, parents, values in _iterate_parts(entry):
                rows = np.array(values, float, ndmin=2)
                level_count = rows.shape[1]
                states = entry["states"] if level_count == len(entry["states"]) else range(level_count)
                labels = tuple(map(str, states))
                shape = (*(len(document["variables"][parent]["states"]) for parent in parents), level_count)
                gate = entry.get("gate", ""), name in entry.get("true_first", ())
                self.blocks.append(ParameterBlock(name, part, parents, labels, start, rows, shape, *gate))
                self.blocks_by_variable[name].append(self.blocks[-1])
                start += rows.size
        for index, potential in enumerate(document.get("potentials", ())):
            scope, rows = tuple(potential["scope"]), np.array(potential["table"], float, ndmin=2)
            shape = tuple(len(document["variables"][name]["states"]) for name in scope)
            self.blocks.append(ParameterBlock(str(index), "potential", scope, (), start, rows, shape))
            start += rows.size
        self.vector = ParameterVector(self.blocks)
        self.values = self.vector.values

    def list_blocks(self, names: Iterable[str]) -> list[ParameterBlock]:
        return [block for name in names for block in self.blocks_by_variable[name]]


class ParameterVector:
    """The parameters of a program that takes `blocks` as inputs, with their original values."""

    def __init__(self, blocks: Sequence[ParameterBlock]) -> None:
        bounds = pairwise(accumulate((block.rows.size for block in blocks), initial=0))
        self.slices = {block: slice(*pair) for block, pair in zip(blocks, bounds, strict=True)}
        self.values = np.concatenate([np.empty(0), *(block.rows.ravel() for block in blocks)])

    def apply(self, changes: Mapping[ParameterBlock, np.ndarray]) -> np.ndarray:
        """Return a copy of `values` with the flat entries in `changes`."""
        values = self.values.copy()
        for block, entries in changes.items():
            values[self.slices[block]] = entries
        return values


def format_entry(part: str, variable: str, state: str, given: Mapping[str, str]) -> str:
    """Return the name of one entry, such as P(B=b1 | A=a0) or leak(C=yes)."""
    parents = ", ".join(f"{name}={parent_state}" for name, parent_state in given.items())
    return f"{'P' if part == 'table' else part}({variable}={state}{' | ' * bool(parents)}{parents})"


def _iterate_parts(entry: Mapping[str, Any]) -> Iterator[tuple[Part, tuple[str, ...], Any]]:
    if "table" in entry:
        yield "table", tuple(entry.get("parents", ())), entry["table"]
    for parent, link in entry.get("links", {}).items():
        yield "link", (parent,), link
    if "leak" in entry:
        yield "leak", (), entry["leak"]
